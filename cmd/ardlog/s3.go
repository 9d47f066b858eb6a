package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/go-sql-driver/mysql"
	"github.com/transparency-dev/tessera"
	tesseraaws "github.com/transparency-dev/tessera/storage/aws"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/tlog"
)

const (
	blobWriters = 8
	connections = 8
	// mysqlNoSuchTable is the server's ER_NO_SUCH_TABLE.
	mysqlNoSuchTable = 1146
)

type s3Config struct{ bucket, prefix, endpoint, dsn string }

// An s3Store is a ledger.Backend for several machines: the log is in a
// bucket, and its order and its lock are in MySQL.
type s3Store struct {
	s3Config
	sdk      aws.Config
	client   *s3.Client
	db       *sql.DB
	lockName string
	index    string // the path of this process's own, once it is made
}

func openS3(ctx context.Context, c s3Config) (*s3Store, error) {
	if name, ok := strings.CutPrefix(c.dsn, "env://"); ok {
		c.dsn = os.Getenv(name)
	}
	// The parser's errors can quote a password.
	dsn, err := mysql.ParseDSN(c.dsn)
	if err != nil || dsn.DBName == "" {
		return nil, problem.BadInput.Errorf("--mysql-dsn does not name a database").
			WithHint("write USER:PASSWORD@tcp(HOST:3306)/DATABASE")
	}
	dsn.Timeout = cmp.Or(dsn.Timeout, 10*time.Second)
	c.dsn = dsn.FormatDSN()
	c.prefix = strings.Trim(filepath.ToSlash(c.prefix), "/")
	lockName := fmt.Sprintf("ardlog.%.16x", sha256.Sum256([]byte(dsn.DBName)))
	s := &s3Store{s3Config: c, lockName: lockName}
	s.sdk, err = awsconfig.LoadDefaultConfig(ctx, awsconfig.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, fmt.Errorf("the AWS configuration: %w", err)
	}
	s.client = s3.NewFromConfig(s.sdk, s.options)
	s.db, err = sql.Open("mysql", c.dsn)
	if err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(connections)
	s.db.SetMaxIdleConns(connections)
	if err := s.db.PingContext(ctx); err != nil {
		s.close()
		return nil, problem.Unavailable.Errorf("MySQL at %s: %w", dsn.Addr, err)
	}
	return s, nil
}

func (s *s3Store) options(o *s3.Options) {
	o.DisableLogOutputChecksumValidationSkipped = true
	if s.endpoint != "" {
		o.BaseEndpoint, o.UsePathStyle = &s.endpoint, true
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	}
}

func (s *s3Store) close() {
	_ = s.db.Close() // the process is ending
	if s.index != "" {
		_ = os.Remove(s.index)
	}
}

func (s *s3Store) String() string { return "s3://" + path.Join(s.bucket, s.prefix) }

func (s *s3Store) key(name string) *string { return new(path.Join(s.prefix, name)) }

func (s *s3Store) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, fmt.Errorf("%s/%s: %w", s, name, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	return object.Body, nil
}

func (s *s3Store) PutBlobs(ctx context.Context, blobs map[catalog.Digest][]byte) error {
	digests := slices.Collect(maps.Keys(blobs))
	return parallel.Try(ctx, len(digests), blobWriters, func(i int) error {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: s.key(tlog.BlobPath(digests[i])), Body: bytes.NewReader(blobs[digests[i]]),
			ContentType: new("application/octet-stream"), CacheControl: new("public, max-age=31536000, immutable"),
		})
		return err
	})
}

// PutVKey stores nothing: the service names its key whenever it starts.
func (*s3Store) PutVKey(string) error { return nil }

// Probe overwrites one small object, and makes a write that changes no row.
func (s *s3Store) Probe(ctx context.Context) error {
	probe := &s3.PutObjectInput{Bucket: &s.bucket, Key: s.key(".probe"), Body: strings.NewReader("ok\n")}
	if _, err := s.client.PutObject(ctx, probe); err != nil {
		return err
	}
	_, err := s.db.ExecContext(ctx, "UPDATE PubCoord SET publishedAt = 0 WHERE id < 0")
	return err
}

// Tree reads Tessera's own table, since opening its driver would create one.
func (s *s3Store) Tree(ctx context.Context) (t tlog.Checkpoint, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT seq, rootHash FROM IntCoord WHERE id = 0").Scan(&t.Size, &t.Root)
	refusal, refused := errors.AsType[*mysql.MySQLError](err)
	if errors.Is(err, sql.ErrNoRows) || refused && refusal.Number == mysqlNoSuchTable {
		return t, fmt.Errorf("the database has no tree: %w", fs.ErrNotExist)
	}
	if err != nil {
		return t, problem.Unavailable.Errorf("MySQL: %w", err)
	}
	return t, nil
}

func (*s3Store) RestoreHint() string {
	return "name the database that this bucket was written with, or restore it to its latest state"
}

// Lock takes a lock that MySQL frees if this process dies.
func (s *s3Store) Lock(ctx context.Context) (func(), error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	unlock := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if _, err := conn.ExecContext(ctx, "DO RELEASE_LOCK(?)", s.lockName); err != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // ends the session, and with it the lock
		}
		_ = conn.Close()
	}
	for held := false; !held; {
		if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 10)", s.lockName).Scan(&held); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

// OpenIndex gives each process an empty index, which it fills from the bucket.
func (s *s3Store) OpenIndex() (*os.File, error) {
	file, err := os.CreateTemp("", "ardlog-index-")
	if err == nil && os.Remove(file.Name()) != nil {
		s.index = file.Name() // Windows removes no open file
	}
	return file, err
}

func (s *s3Store) Driver(
	ctx context.Context, witnesses *http.Client, opts *tessera.AppendOptions,
) (tessera.Driver, error) {
	opts.WithCheckpointInterval(time.Second) // the least that the driver allows
	return tesseraaws.New(ctx, tesseraaws.Config{
		SDKConfig: &s.sdk, S3Options: s.tesseraOptions, Bucket: s.bucket,
		DSN: s.dsn, MaxOpenConns: connections, MaxIdleConns: connections, HTTPClient: witnesses,
	})
}

// ExpireCheckpoint makes the last checkpoint look old. If it fails, the next comes at its usual time.
func (s *s3Store) ExpireCheckpoint() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, _ = s.db.ExecContext(ctx, "UPDATE PubCoord SET publishedAt = 0 WHERE id = 0")
}

// Prune leaves the work to Tessera's collector, which a service runs long enough for.
func (*s3Store) Prune(uint64) {}
