package callsite

// LeaveRoom makes the table count as full but for so many bytes.
func (t *Table) LeaveRoom(bytes int) { t.size = maxBytes - bytes }
