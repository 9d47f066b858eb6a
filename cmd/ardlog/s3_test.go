//go:build !windows

package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logapi"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

const bucket = "acme-log"

func TestS3(t *testing.T) {
	t.Parallel()
	mysqld, weed := testpub.Peer(t, "mysqld"), testpub.Peer(t, "weed")
	endpoint := startS3(t, weed)
	dsn := startMySQL(t, mysqld, "log", "empty", "script")
	// With these the AWS client looks nowhere else for credentials or a service.
	environ := []string{
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_ENDPOINT_URL=" + endpoint,
	}
	t.Run("scripts", func(t *testing.T) {
		runScripts(t, "testdata/s3", append(environ, "S3=--s3-endpoint="+endpoint, "DSN="+dsn+"script", "LOG_KEY="+testledger.NewKey(t).Private())...)
	})
	t.Run("two instances", func(t *testing.T) {
		f := newFleet(t, "--s3-bucket", bucket, "--s3-prefix", "two", "--s3-endpoint", endpoint, "--mysql-dsn", dsn+"log")
		f.env = append(f.env, environ...)
		f.launch().Await("holds no log.*--init")
		testTwoInstances(t, f)
		f.launch("--mysql-dsn", dsn+"empty", "--init").Await("is lost, so appending could fork the log")
		f.launch("--s3-prefix", "empty", "--init").Await("has leaves but no checkpoint")
		f.env = append(f.env, "LOG_KEY="+testledger.NewKey(t).Private())
		f.launch("--init").Await("is not signed by the key")
	})
}

func testTwoInstances(t *testing.T, f *fleet) {
	const releases = 40
	a, b := f.launch("--init"), f.launch("--init")
	clients := []logapi.Client{f.client(a), f.client(b)}
	manifests, artifacts := make([]*catalog.Manifest, releases), make([][][]byte, releases)
	for i := range releases {
		manifests[i], artifacts[i] = testledger.Release(t, f.acme, i, 2)
	}
	// Each release goes to both at once.
	receipts := make([]ledger.Receipt, 2*releases)
	must(t, parallel.Try(t.Context(), len(receipts), len(receipts), func(i int) (err error) {
		receipts[i], err = clients[i%2].Append(t.Context(), manifests[i/2], artifacts[i/2])
		return err
	}))
	l := &load{fleet: f, acknowledged: map[uint64]catalog.Digest{}}
	for i := 0; i < len(receipts); i += 2 {
		if x, y := receipts[i], receipts[i+1]; x.Index != y.Index || x.Added == y.Added {
			t.Errorf("release %d: at %d (added %t) and at %d (added %t)", i/2, x.Index, x.Added, y.Index, y.Added)
		}
		l.acknowledged[receipts[i].Index] = receipts[i].Leaf.Manifest
	}
	c := l.check(clients[1].URL, l.check(clients[0].URL, tlog.Checkpoint{}))
	if _, err := tlog.Open(clients[1].URL, nil).Blob(t.Context(), catalog.Sum(artifacts[0][0])); err != nil || c.Size != releases {
		t.Errorf("%d leaves; the artifact: %v", c.Size, err)
	}

	l.next.Store(releases)
	for _, after := range []time.Duration{300 * time.Millisecond, 700 * time.Millisecond, 0} {
		l.killDuring(after, a, b)
		a, b = f.launch(), f.launch()
		c = l.check(f.client(a).URL, c)
	}
}

// startMySQL returns the DSN of a real server, less the name of a database.
func startMySQL(t *testing.T, mysqld string, databases ...string) string {
	dir, port := t.TempDir(), testledger.Ports(t, 1)[0]
	me, err := user.Current()
	must(t, err)
	args := []string{"--no-defaults", "--user=" + me.Username, "--datadir=" + filepath.Join(dir, "data"), "--skip-log-bin", "--performance-schema=OFF"}
	if output, err := exec.CommandContext(t.Context(), mysqld, append(args, "--initialize-insecure")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	p := testledger.Start(t, exec.CommandContext(t.Context(), mysqld,
		append(args, "--bind-address=127.0.0.1", "--port="+port, "--mysqlx=OFF", "--socket="+filepath.Join(dir, "sock"))...))
	p.Await("ready for connections")
	dsn := "root@tcp(127.0.0.1:" + port + ")/"
	db, err := sql.Open("mysql", dsn)
	must(t, err)
	defer db.Close()
	for _, name := range databases {
		_, err := db.ExecContext(t.Context(), "CREATE DATABASE `"+name+"`")
		must(t, err)
	}
	return dsn
}

// startS3 returns the endpoint of a real SeaweedFS that has the bucket.
func startS3(t *testing.T, weed string) string {
	dir := t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	must(t, os.WriteFile(identities, []byte(`{"identities":[{"name":"test","credentials":[{"accessKey":"dummy","secretKey":"dummy"}],"actions":["Admin","Read","Write","List"]}]}`), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32",
		"-s3", "-s3.port.iceberg=0", "-s3.config=" + identities, "-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
	}
	ports := testledger.Ports(t, 8)
	for i, server := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%s", server, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%s", server, ports[2*i+1]))
	}
	cmd := exec.CommandContext(t.Context(), weed, args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	p, endpoint := testledger.Start(t, cmd), "http://127.0.0.1:"+ports[0]
	client := s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	})
	p.Until("the bucket", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucket)})
		return err == nil
	})
	return endpoint
}
