"""What must outlive the process, in Redis: offers, decisions, messages, the work stream and a cache."""
