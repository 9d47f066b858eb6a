package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

const tokenVariable = "ARDSIGN_REGISTRY_TOKEN"

func searchCommand(a *app) *cobra.Command {
	f := &filter{consumer: consumer{app: a}}
	var query gate.Query
	var filters, prefixes []string
	cmd := &cobra.Command{
		Use:   "search TEXT --registry URL --policy FILE",
		Short: "Search a registry, and keep the results that a policy allows",
		Long: `Search an ARD registry, and filter the results as filter does. A result is only
a name: its entry is judged in its publisher's own manifest.

A bearer token in ` + tokenVariable + ` is sent to that registry alone.`,
		Example: `  ardsign search weather --registry https://registry.example --policy policy.yaml \
    --filter type=application/mcp-server-card+json --output mcp
  ardsign search weather --registry acme.example --dns --policy policy.yaml`,
		Args: exactArgs("TEXT"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			query.Text, query.Token = args[0], strings.TrimSpace(os.Getenv(tokenVariable))
			if query.Filter, err = parseFilters(filters); err != nil {
				return err
			}
			if query.Context, err = parsePrefixes(prefixes); err != nil {
				return err
			}
			return f.run(cmd.Context(), func(ctx context.Context, g *gate.Gate) (*gate.Result, error) {
				result, err := g.Search(ctx, query)
				return result, withTokenHint(err)
			})
		},
	}
	fs := cmd.Flags()
	fs.StringVar(&query.Registry, "registry", "", "the registry's base `URL` or, with --dns, a domain that names one")
	fs.StringArrayVar(&filters, "filter", nil, "have the registry filter by `KEY=VALUE`")
	fs.StringArrayVar(&prefixes, "context", nil, "say what the prefix of a filter's key stands for: `PREFIX=IRI`")
	fs.StringVar(&query.Federation, "federation", "",
		"ask other registries: `auto|referrals|none` (default the registry's choice)")
	fs.IntVar(&query.Limit, "limit", 0, "take at most `N` results (default 100)")
	f.addFlags(cmd)
	require(cmd, "registry")
	help.Essential(cmd, "registry", "policy", "lock", "filter", "limit", "output", "json", "config")
	return cmd
}

// withTokenHint says where a token goes, if the registry wants one. The library knows of no variable.
func withTokenHint(err error) error {
	answer, ok := errors.AsType[*fetch.StatusError](err)
	if !ok || answer.Status != http.StatusUnauthorized {
		return err
	}
	return problem.Unavailable.Errorf("%w", err).
		WithHint("put a bearer token that it accepts in %s, and name the registry by its URL", tokenVariable)
}

func parseFilters(flags []string) (map[string][]string, error) {
	filters := map[string][]string{}
	for _, flag := range flags {
		key, value, ok := strings.Cut(flag, "=")
		if !ok || key == "" {
			return nil, problem.BadInput.Errorf("--filter %s: not KEY=VALUE", flag).WithHint("write --filter tags=finance")
		}
		filters[key] = append(filters[key], value)
	}
	return filters, nil
}

func parsePrefixes(flags []string) (map[string]string, error) {
	prefixes := map[string]string{}
	for _, flag := range flags {
		prefix, iri, _ := strings.Cut(flag, "=")
		if prefix == "" || iri == "" {
			return nil, problem.BadInput.Errorf("--context %s: not PREFIX=IRI", flag).
				WithHint("write --context acme=https://acme.example/terms#")
		}
		prefixes[prefix] = iri
	}
	return prefixes, nil
}
