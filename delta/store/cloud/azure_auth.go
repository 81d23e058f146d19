package cloud

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// azureDomains are those to which a URL may direct our credentials.
var azureDomains = []string{"core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn", "fabric.microsoft.com"}

// azureAccount is what the environment says of a storage account.
type azureAccount struct{ name, key, sas, endpoint, domain string }

func azureAccountFromEnv() azureAccount {
	a := azureAccount{
		name:     env("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
		key:      env("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCESS_KEY"),
		sas:      env("AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"),
		endpoint: env("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
	}
	if text := env("AZURE_STORAGE_CONNECTION_STRING"); text != "" && a.key == "" && a.sas == "" {
		fields := map[string]string{}
		for field := range strings.SplitSeq(text, ";") {
			name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
			fields[strings.ToLower(name)] = value
		}
		a = azureAccount{
			name: cmp.Or(fields["accountname"], a.name), key: fields["accountkey"], sas: fields["sharedaccesssignature"],
			endpoint: cmp.Or(fields["blobendpoint"], a.endpoint), domain: fields["endpointsuffix"],
		}
	}
	return a
}

func openAzure(_ context.Context, c *client, l *store.Location) (service, error) {
	account := azureAccountFromEnv()
	if l.Account != "" && account.name != "" && l.Account != account.name {
		account = azureAccount{} // those secrets are another account's
	}
	l.Account = cmp.Or(l.Account, account.name)
	if err := setEndpoint(l, account.endpoint); err != nil {
		return nil, err
	}
	if l.Account == "" && (l.Endpoint == "" || account.key != "") {
		return nil, fault.New(fault.Usage,
			"no storage account is named; set AZURE_STORAGE_ACCOUNT_NAME, or write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH")
	}
	if l.Endpoint == "" {
		if l.Domain != "" && !slices.Contains(azureDomains, l.Domain) {
			return nil, fault.New(fault.Usage, "%s isn't one of Azure's domains; name such a server with AZURE_STORAGE_ENDPOINT", l.Domain)
		}
		l.Endpoint = "https://" + l.Account + ".blob." + cmp.Or(l.Domain, account.domain, azureDomains[0])
	}
	a := &azure{client: c, base: l.Endpoint + "/" + l.Bucket}
	var err error
	a.sign, err = azureSigner(l, account)
	return a, err
}

func azureSigner(l *store.Location, account azureAccount) (func(*http.Request) error, error) {
	switch {
	case l.Anonymous:
		return func(*http.Request) error { return nil }, nil
	case account.key != "":
		key, err := base64.StdEncoding.DecodeString(account.key)
		if err != nil {
			return nil, fault.New(fault.Usage, "the Azure account key isn't base64")
		}
		return sharedKey{l.Account, key}.sign, nil
	case account.sas != "":
		token, err := url.ParseQuery(strings.TrimPrefix(account.sas, "?"))
		if err != nil {
			return nil, fault.New(fault.Usage, "the Azure SAS token isn't a URL query")
		}
		return func(req *http.Request) error {
			req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+encodeQuery(token), "&")
			return nil
		}, nil
	}
	missing := errNoCredentials("Azure", "AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN", "az account get-access-token")
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, missing
	}
	return newBearer(missing, func(ctx context.Context) (string, time.Time, error) {
		token, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		return token.Token, token.ExpiresOn, err
	}).sign, nil
}

// sharedKey signs requests with an account's key.
type sharedKey struct {
	account string
	key     []byte
}

func (k sharedKey) sign(req *http.Request) error {
	mac := hmac.New(sha256.New, k.key)
	length := ""
	if req.ContentLength > 0 {
		length = strconv.FormatInt(req.ContentLength, 10)
	}
	h := req.Header
	// The empty lines stand for standard headers that are never sent.
	fmt.Fprintf(mac, "%s\n\n\n%s\n%s\n%s\n\n\n\n%s\n\n%s\n",
		req.Method, length, h.Get("Content-Md5"), h.Get("Content-Type"), h.Get("If-None-Match"), h.Get("Range"))
	for _, name := range slices.Sorted(maps.Keys(h)) {
		if strings.HasPrefix(name, "X-Ms-") {
			fmt.Fprintf(mac, "%s:%s\n", strings.ToLower(name), h.Get(name))
		}
	}
	fmt.Fprintf(mac, "/%s%s", k.account, req.URL.EscapedPath())
	query := req.URL.Query()
	lower := map[string]string{}
	for name := range query {
		lower[strings.ToLower(name)] = query.Get(name)
	}
	for _, name := range slices.Sorted(maps.Keys(lower)) {
		fmt.Fprintf(mac, "\n%s:%s", name, lower[name])
	}
	h.Set("Authorization", "SharedKey "+k.account+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return nil
}
