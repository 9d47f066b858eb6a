package netflags

import (
	"errors"
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/tlog"
)

// DurationVar adds a flag for a span of time that may be given in days.
func DurationVar(fs *pflag.FlagSet, d *time.Duration, name string, value time.Duration, usage string) {
	*d = value
	fs.Var((*duration)(d), name, usage)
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

// OpenLog opens the value of --log. It refuses a URL that cannot be read, lest a report repeat its token.
func OpenLog(location string, client *http.Client) (*tlog.Reader, error) {
	if origin.HasUser(location) || origin.WithoutQuery(location) != location {
		return nil, problem.BadInput.Errorf("--log: a log's URL can have no user name, query or fragment")
	}
	return tlog.Open(location, client), nil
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
