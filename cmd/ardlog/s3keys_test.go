package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/ardsign/ardsign/internal/test/testledger"
)

func TestTesserasKeysGetThePrefixOnce(t *testing.T) {
	asked := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- r.URL.Path + r.URL.Query().Get("prefix")
	}))
	defer server.Close()
	store := &s3Store{s3Config: s3Config{endpoint: server.URL, prefix: "logs/one"}}
	client := s3.NewFromConfig(aws.Config{Region: "test", Credentials: aws.AnonymousCredentials{}}, store.tesseraOptions)

	bucket, key := new("bucket"), new("tile/0")
	_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key})
	testledger.Must(t, err)
	object, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: bucket, Key: key})
	testledger.Must(t, err)
	testledger.Must(t, object.Body.Close())
	_, err = client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key})
	testledger.Must(t, err)

	got := []string{<-asked, <-asked, <-asked}
	if want := []string{"/bucket/logs/one/tile/0", "/bucket/logs/one/tile/0", "/bucketlogs/one/tile/0"}; !slices.Equal(got, want) {
		t.Errorf("asked for %q", got)
	}
}
