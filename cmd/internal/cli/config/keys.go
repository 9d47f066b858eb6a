package config

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
)

// recordedKeys has a line "PROGRAM\tKEY\tSHAPE\tHELP" for each flag of each
// program, so that one program can skip another's keys. Package testconfig writes it.
//
//go:embed keys.tsv
var recordedKeys string

// A Shape says how a key's value is written.
type Shape string

// The shapes. A list may also be one value, and pairs may also be a list.
const (
	Boolean  Shape = "true or false"
	Optional Shape = "true, false or one value"
	Single   Shape = "one value"
	List     Shape = "a list"
	Pairs    Shape = "a list or a mapping"
)

func shapeOf(flag *pflag.Flag) Shape {
	kind := flag.Value.Type()
	repeatable := strings.HasSuffix(kind, "Array") || strings.HasSuffix(kind, "Slice") || kind == "stringToString"
	switch {
	case kind == "bool":
		return Boolean
	case flag.NoOptDefVal != "":
		return Optional
	case repeatable && strings.Contains(Placeholder(flag), "="):
		return Pairs
	case repeatable:
		return List
	}
	return Single
}

// A Key is a flag that a file can set.
type Key struct {
	Command *cobra.Command
	Flag    *pflag.Flag
	Shape   Shape
}

// Keys returns the keys of root and of every command below it.
func Keys(root *cobra.Command) []Key {
	var keys []Key
	if root.Flags().Lookup(flagName) != nil {
		root.Flags().VisitAll(func(flag *pflag.Flag) {
			if isKey(flag) {
				keys = append(keys, Key{Command: root, Flag: flag, Shape: shapeOf(flag)})
			}
		})
	}
	for _, child := range root.Commands() {
		keys = append(keys, Keys(child)...)
	}
	return keys
}

func isKey(flag *pflag.Flag) bool {
	isSkipped := flag.Annotations[skipAnnotation] != nil || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil
	return !isSkipped && flag.Name != flagName && flag.Name != help.AllFlag && !slices.Contains(oneRun, flag.Name)
}

// knownKeys returns the keys that any command of any of our programs takes.
func knownKeys(root *cobra.Command) []string {
	known := []string{sourcesKey}
	for _, key := range Keys(root) {
		known = append(known, key.Flag.Name)
	}
	for line := range strings.Lines(recordedKeys) {
		known = append(known, strings.Split(line, "\t")[1])
	}
	slices.Sort(known)
	return slices.Compact(known)
}
