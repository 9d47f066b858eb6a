package main

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// forwardSlashes turns a path separator in each request's key into "/". Tessera
// joins a prefix to its keys as if they were local paths. On Windows it would
// thus store objects where neither we nor any reader looks for them.
type forwardSlashes struct{ separator rune }

func (f forwardSlashes) install(stack *middleware.Stack) error {
	return stack.Initialize.Add(f, middleware.Before)
}

func (forwardSlashes) ID() string { return "ForwardSlashes" }

func (f forwardSlashes) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	// What Tessera deletes, it has from a listing.
	switch request := in.Parameters.(type) {
	case *s3.GetObjectInput:
		request.Key = f.fix(request.Key)
	case *s3.PutObjectInput:
		request.Key = f.fix(request.Key)
	case *s3.ListObjectsV2Input:
		request.Prefix = f.fix(request.Prefix)
	}
	return next.HandleInitialize(ctx, in)
}

func (f forwardSlashes) fix(key *string) *string {
	if key == nil {
		return nil
	}
	return new(strings.ReplaceAll(*key, string(f.separator), "/"))
}
