package main

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// tesseraOptions are those of Tessera's client, which puts the prefix before each key.
//
// Tessera's own BucketPrefix is not used. It joins keys as local paths, so with
// backslashes on Windows. And it adds the prefix twice when it finds a tile
// already written, as after a crash, and then never integrates again.
func (s *s3Store) tesseraOptions(o *s3.Options) {
	s.options(o)
	if s.prefix != "" {
		o.APIOptions = append(o.APIOptions, keyPrefix(s.prefix+"/").install)
	}
}

// A keyPrefix is a middleware that puts itself before the key of each request.
type keyPrefix string

func (p keyPrefix) install(stack *middleware.Stack) error {
	return stack.Initialize.Add(p, middleware.Before)
}

func (keyPrefix) ID() string { return "KeyPrefix" }

func (p keyPrefix) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	// Each request is copied, since its caller may send it again. What Tessera
	// deletes it has from a listing, whose keys are whole.
	switch request := in.Parameters.(type) {
	case *s3.GetObjectInput:
		prefixed := *request
		prefixed.Key = p.before(request.Key)
		in.Parameters = &prefixed
	case *s3.PutObjectInput:
		prefixed := *request
		prefixed.Key = p.before(request.Key)
		in.Parameters = &prefixed
	case *s3.ListObjectsV2Input:
		prefixed := *request
		prefixed.Prefix = p.before(request.Prefix)
		in.Parameters = &prefixed
	}
	return next.HandleInitialize(ctx, in)
}

func (p keyPrefix) before(key *string) *string { return new(string(p) + aws.ToString(key)) }
