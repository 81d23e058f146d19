package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"gocloud.dev/blob/driver"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

func init() { register(store.SchemeS3, openS3) }

// s3 speaks to Amazon S3 and to the servers that imitate it.
type s3 struct {
	*client
	bucket      string
	endpoint    string // empty for Amazon's
	pathStyle   bool
	region      atomic.Pointer[string]  // corrected by the first reply that names another
	credentials aws.CredentialsProvider // nil for anonymous access
	signer      *v4.Signer
}

var regionPattern = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}$`)

func openS3(ctx context.Context, c *client, l *store.Location) (service, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fault.New(fault.Usage, "the AWS configuration can't be loaded; check AWS_PROFILE, and run `aws configure list`")
	}
	if err := setEndpoint(l, cmp.Or(env("AWS_ENDPOINT_URL_S3"), aws.ToString(cfg.BaseEndpoint), env("AWS_ENDPOINT"))); err != nil {
		return nil, err
	}
	if strings.HasSuffix(l.Bucket, "--x-s3") {
		return nil, fault.New(fault.Unsupported, "S3 directory buckets don't list in order; use a general purpose bucket")
	}
	region := cmp.Or(l.Region, cfg.Region)
	if !regionPattern.MatchString(region) {
		return nil, fault.New(fault.Usage, "the AWS region must be a name such as eu-west-1")
	}
	s := &s3{client: c, bucket: l.Bucket, endpoint: l.Endpoint, credentials: cfg.Credentials}
	s.signer = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	s.region.Store(&region)
	// Amazon's certificate doesn't cover a bucket name with dots.
	s.pathStyle = l.PathStyle || strings.ContainsAny(l.Bucket, "._") ||
		l.Endpoint != "" && !envIsTrue("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")
	if l.Anonymous || envIsTrue("AWS_SKIP_SIGNATURE") {
		s.credentials = nil
	}
	if bundle := env("AWS_CA_BUNDLE"); bundle != "" {
		pem, err := os.ReadFile(bundle)
		roots := x509.NewCertPool()
		if err != nil || !roots.AppendCertsFromPEM(pem) {
			return nil, fault.New(fault.Usage, "AWS_CA_BUNDLE names %s, which isn't a readable file of certificates", bundle)
		}
		c.transport.TLSClientConfig.RootCAs = roots
	}
	return s, nil
}

func (s *s3) limits() limits { return limits{batch: 1000, parts: 4, ranges: true} }

func (s *s3) baseURL() string {
	base := s.endpoint
	if region := *s.region.Load(); base == "" {
		base = "https://s3." + region + ".amazonaws.com"
		if strings.HasPrefix(region, "cn-") {
			base += ".cn"
		}
	}
	if s.pathStyle {
		return base + "/" + s.bucket
	}
	return strings.Replace(base, "://", "://"+s.bucket+".", 1)
}

var emptyPayload = hex.EncodeToString(sha256.New().Sum(nil))

func (s *s3) authorize(req *http.Request) error {
	if s.credentials == nil {
		return nil
	}
	credentials, err := s.credentials.Retrieve(req.Context())
	if err != nil {
		return errNoCredentials("AWS", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE", "aws sts get-caller-identity")
	}
	payload := emptyPayload
	if req.ContentLength > 0 {
		payload = "UNSIGNED-PAYLOAD" // the signature covers Content-MD5
	}
	req.Header.Set("X-Amz-Content-Sha256", payload)
	return s.signer.SignHTTP(req.Context(), credentials, req, payload, "s3", *s.region.Load(), time.Now())
}

func (s *s3) refusal(resp *http.Response, body []byte) error {
	r := refused{resp.StatusCode, xmlCode(body)}
	misdirected := r.status/100 == 3 || r.status == http.StatusBadRequest
	if region := resp.Header.Get("X-Amz-Bucket-Region"); misdirected && regionPattern.MatchString(region) &&
		!strings.Contains(resp.Request.Header.Get("Authorization")+resp.Request.URL.Host, region) {
		s.region.Store(&region)
		return transient{error: r}
	}
	switch r.code {
	case "NoSuchKey":
		return r.absent()
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "BadDigest", "IncompleteBody":
		return transient{error: r}
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		if cached, ok := s.credentials.(*aws.CredentialsCache); ok {
			cached.Invalidate() // the next call asks the provider again
		}
		return fault.New(fault.Denied, "%w; renew the AWS credentials", r)
	}
	return r.classify()
}

func (s *s3) object(method, key string) request {
	return request{method: method, path: "/" + escapePath(key)}
}

func (s *s3) stat(ctx context.Context, key string) (*driver.Attributes, error) {
	a, _, err := s.head(ctx, key)
	return a, err
}

func (s *s3) put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	return s.do(ctx, putRequest(s.object(http.MethodPut, key), data, ifAbsent), nil)
}
