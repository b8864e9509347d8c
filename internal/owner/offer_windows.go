package owner

// offer declines: a write to a socket could block here.
func (*wire) offer(int64) bool { return false }
