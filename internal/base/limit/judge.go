package limit

// PublisherState bounds what a state file keeps of one publisher's snapshots and withdrawals.
var PublisherState = Size{"state per publisher", 4 << 20}
