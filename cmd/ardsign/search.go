package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/registry"
)

const tokenVariable = "ARDSIGN_REGISTRY_TOKEN"

func searchCommand(a *app) *cobra.Command {
	f := &filter{consumer: consumer{app: a}}
	var query registry.Query
	var filters []string
	cmd := &cobra.Command{
		Use:   "search TEXT --registry URL --policy FILE",
		Short: "Search a registry, and keep the results that a policy allows",
		Long: `Search an ARD registry, and filter the results as filter does. A result is only
an identifier: its entry is judged in its publisher's own manifest.

A bearer token in ` + tokenVariable + ` is sent to that registry alone.`,
		Example: `  ardsign search weather --registry https://registry.example --policy policy.yaml \
    --filter type=application/mcp-server-card+json --output mcp`,
		Args: exactArgs("TEXT"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			query.Text, query.Token = args[0], strings.TrimSpace(os.Getenv(tokenVariable))
			if query.Filter, err = parseFilters(filters); err != nil {
				return err
			}
			if err := f.load(); err != nil {
				return err
			}
			j, bar, err := f.newJudge()
			if err != nil {
				return err
			}
			report, err := j.Search(cmd.Context(), query)
			if bar.stop(); err != nil {
				return err
			}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			return f.print(report, nil)
		},
	}
	cmd.Flags().StringVar(&query.Registry, "registry", "", "the registry's base `URL`")
	cmd.Flags().StringArrayVar(&filters, "filter", nil, "have the registry filter by `KEY=VALUE`")
	cmd.Flags().StringVar(&query.Federation, "federation", "", "ask other registries: `auto|referrals|none`")
	cmd.Flags().IntVar(&query.Limit, "limit", 0, "take at most `N` results")
	f.addFlags(cmd)
	require(cmd, "registry")
	return cmd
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
