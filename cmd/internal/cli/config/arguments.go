package config

import (
	"os"

	"github.com/spf13/pflag"
)

// Arguments returns the command line that sets flag as it is now, from any
// working directory: each path in it is absolute. It is empty if flag was not set.
func Arguments(flag *pflag.Flag) ([]string, error) {
	if !flag.Changed {
		return nil, nil
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	values := []string{flag.Value.String()}
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		values = list.GetSlice()
	}

	var arguments []string
	name := "--" + flag.Name
	for _, value := range values {
		value = resolve(dir, Placeholder(flag), value)
		switch flag.NoOptDefVal {
		case "":
			arguments = append(arguments, name, value)
		case value:
			arguments = append(arguments, name)
		default:
			arguments = append(arguments, name+"="+value) // an optional value needs its =
		}
	}
	return arguments, nil
}
