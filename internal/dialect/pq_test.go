package dialect

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A silentDialer reaches a server that takes a request and never hangs up.
type silentDialer struct{ pqDialer }

func (silentDialer) DialTimeout(string, string, time.Duration) (net.Conn, error) {
	client, server := net.Pipe()
	go io.Copy(io.Discard, server) //nolint:errcheck // it ends with the client
	return client, nil
}

func TestInterruptFreesAStatementsCancelThoughItsTransactionsHasEnded(t *testing.T) {
	d := &pq{dialer: silentDialer{}}
	dialer := &cancelDialer{d.dialer, d}
	statement, err := dialer.DialContext(t.Context(), "tcp", "db")
	require.NoError(t, err)
	transaction, err := dialer.DialContext(t.Context(), "tcp", "db")
	require.NoError(t, err)
	require.NoError(t, transaction.Close())

	go d.Interrupt()
	defer time.AfterFunc(5*time.Second, func() { _ = statement.Close() }).Stop()
	_, err = statement.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
