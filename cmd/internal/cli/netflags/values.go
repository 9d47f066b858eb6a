package netflags

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/internal/base/text"
)

// DurationVar adds a flag for a span of time that may be given in days.
func DurationVar(fs *pflag.FlagSet, d *time.Duration, name string, value time.Duration, usage string) {
	*d = value
	fs.Var((*duration)(d), name, usage)
	flag := fs.Lookup(name)
	flag.DefValue = strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(flag.DefValue)
}

type duration time.Duration

func (d *duration) Set(s string) error {
	parsed, err := text.ParseDuration(s)
	*d = duration(parsed)
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which help leaves out
	}
	return text.Duration(time.Duration(*d))
}

func (*duration) Type() string { return "duration" }

// NonEmptyVar adds a flag that turns a check on. It refuses an empty value, so
// that a pipeline's unset variable does not turn the check off.
func NonEmptyVar(fs *pflag.FlagSet, s *string, name, usage string) {
	fs.Var((*nonEmpty)(s), name, usage)
}

type nonEmpty string

func (s *nonEmpty) Set(value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	*s = nonEmpty(value)
	return nil
}

func (s *nonEmpty) String() string { return string(*s) }
func (*nonEmpty) Type() string     { return "string" }
