package cloud

import (
	"testing"

	"gocloud.dev/blob/driver"
)

func FuzzReplies(f *testing.F) {
	f.Add([]byte(`<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>a+%2F</Key></Contents></ListBucketResult>`))
	f.Add([]byte(`<EnumerationResults><Blobs><BlobPrefix><Name Encoded="true">a%2F</Name></BlobPrefix></Blobs></EnumerationResults>`))
	f.Add([]byte(`{"kind": "storage#objects", "items": [{"name": "a", "size": "1"}]}`))
	f.Add([]byte("--b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n--b--"))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, parse := range []func([]byte) (*driver.ListPage, error){parseS3Listing, parseAzureListing, parseGCSListing} {
			if page, err := parse(body); (page == nil) == (err == nil) {
				t.Fatalf("got %v, %v", page, err)
			}
		}
		(&client{service: &azure{}}).deletedIn("multipart/mixed; boundary=b", body)
	})
}
