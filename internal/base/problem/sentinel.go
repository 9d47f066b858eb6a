package problem

import "errors"

// The errors by which [errors.Is] tells the kinds apart. Package network exports them.
var (
	ErrRefused     = errors.New("refused")
	ErrUnavailable = errors.New("unavailable")
)

// Is matches e with the sentinel of its kind. What could not be had because we
// refused to fetch it is no outage, since asking again would not help.
func (e *Error) Is(target error) bool {
	switch target {
	case ErrRefused:
		return e.kind == Refused
	case ErrUnavailable:
		return e.kind == Unavailable && !errors.Is(e.err, ErrRefused)
	}
	return false
}
