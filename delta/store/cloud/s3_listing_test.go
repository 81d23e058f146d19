package cloud

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"deltafs/delta/store"
)

func TestS3ListingIsWholeOrRefused(t *testing.T) {
	const reply = `<?xml version="1.0"?>
<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Prefix/><!-- <Contents/> -->
  <IsTruncated>true</IsTruncated><NextContinuationToken>a&amp;b</NextContinuationToken>
  <Contents><Key>x &lt;&#x85;&amp;amp; </Key><Size>7</Size><ETag>&quot;e&#34;</ETag>
    <LastModified>2024-06-01T10:00:00.000Z</LastModified><Owner><Key>not this</Key></Owner></Contents>
  <Contents><Key><![CDATA[</Key>&]]></Key><Size>0</Size><ETag/></Contents>
  <CommonPrefixes><Prefix>d+%2F/</Prefix></CommonPrefixes>
</ListBucketResult>`
	page, err := parseS3Listing([]byte(reply))
	if err != nil {
		t.Fatal(err)
	}
	got := []string{string(page.NextPageToken)}
	for _, o := range page.Objects {
		got = append(got, fmt.Sprintf("%s|%d|%d|%t", o.Key, o.Size, o.ModTime.Year(), o.IsDir))
	}
	if want := []string{"a&b", "x <\u0085&amp; |7|2024|false", "</Key>&|0|1|false", "d+%2F/|0|1|true"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	var details *store.Details
	if !page.Objects[0].AsFunc(&details) || details.ETag != "e" {
		t.Errorf("got %+v", details)
	}

	bad := []string{
		strings.ReplaceAll(reply, "ListBucketResult", "Error"),
		strings.Replace(reply, "</Contents>", "", 1),
		strings.Replace(reply, "a&amp;b", "", 1),
		strings.Replace(reply, "&lt;", "&what;", 1),
		strings.Replace(reply, ">7<", ">seven<", 1),
	}
	for n := range len(reply) - 1 {
		bad = append(bad, reply[:n])
	}
	for _, body := range bad {
		if _, err := parseS3Listing([]byte(body)); err == nil {
			t.Errorf("accepted %q", body)
		}
	}
}
