package limit

// The bounds on a configuration file.
var (
	Config       = Size{"configuration size", 4 << 20}
	ConfigValues = Count{"values per configuration", 200_000}
)
