package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/format/bare"
)

func addCommand(a *app) *cobra.Command {
	var (
		o           publish.AddOptions
		project     projectFlags
		credentials credentialFlags
	)
	cmd := &cobra.Command{
		Use:   "add FILE|FOLDER|URL",
		Short: "List a card, a skill, any file or a live MCP server in the manifest",
		Long: `List an MCP Server Card or server.json, an A2A card, a skill or any other file in
the manifest of the site that ardsign.yaml names. A file from outside the site is
copied into it. Run it again to bring the entry up to date.

A SKILL.md is packed with the files that it links to, and a skill's folder is
packed whole, but for hidden files.

A policy or a lock is checked, and each new content of it takes the next version.
Clients then name it by its identifier, as --policy ID or --lock ID.

Given the URL of a live MCP server, it writes the server's card, and pins its
tool list so that consumers notice when one changes. It uses the OAuth tokens that
connect or tools has stored.`,
		Example: `  ardsign add server.json
  ardsign add skills/pdf/SKILL.md
  ardsign add https://mcp.acme.example/mcp --name weather`,
		Args: exactArgs("FILE|FOLDER|URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := project.open(cmd)
			if err != nil {
				return err
			}
			o.Source = args[0]
			return a.add(cmd.Context(), p, o, &credentials)
		},
	}
	fs := cmd.Flags()
	fs.StringVar(&o.Name, "name", "", "the `NAME` that ends the identifier (default: the one in the file)")
	fs.StringVar(&o.Type, "type", "", "the media `TYPE` (default: by the file's content)")
	fs.StringVar(&o.Version, "version", "", "the entry's `VERSION` (default: the one in the file)")
	fs.StringVar(&o.Description, "description", "", "the `TEXT` that describes the entry")
	fs.StringArrayVar(&o.Queries, "query", nil, "a `TEXT` that should find the entry in a registry; give 2 to 5")
	credentials.register(fs)
	project.addFlags(cmd)
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.None)
	help.Essential(cmd, "name", "type", "version", "description", "query", "header", "json", "config")
	return cmd
}

func (a *app) add(ctx context.Context, project *publish.Project, o publish.AddOptions, flags *credentialFlags) error {
	env, err := a.net.Open()
	if err != nil {
		return err
	}
	identifier := ""
	if server, err := bare.FromURL(o.Source, os.LookupEnv); err == nil {
		identifier = server.Identifier
	}
	if err := flags.open(a, env.Client, identifier); err != nil {
		return err
	}
	o.HTTPClient, o.Secrets, o.SignIn = env.Client, flags.secrets, &flags.signIn
	added, err := project.Add(ctx, a.deployed(env), o)
	if err != nil {
		return err
	}
	a.printNotes(added.Notes)
	if a.json {
		return a.printJSON(added)
	}

	for _, file := range added.Files {
		a.printf("%s: written", file)
	}
	release := strings.TrimSpace(added.Identifier + " " + added.Version)
	switch {
	case added.New:
		a.printf("%s: added %s; now run ardsign release", added.Manifest, release)
	case added.Changed:
		a.printf("%s: updated %s; now run ardsign release", added.Manifest, release)
	default:
		a.printf("%s: unchanged", added.Manifest)
	}
	return nil
}
