package sqlkeep

import (
	"context"
	"log/slog"
	"time"

	"github.com/ngrok/sqlmw"
)

// Off switches off a duration in [Config], [Limits] or a context.
const Off time.Duration = -1

// PostgresReset is the statement for Config.OnReuse on PostgreSQL. It ends an
// open transaction and clears settings, the role, cursors, temporary tables,
// advisory locks and LISTEN. Prepared statements stay, and the settings that the
// session had when it connected are put back.
//
// It starts with BEGIN because a lone ROLLBACK would put a warning in the
// server's log on every borrow.
const PostgresReset = "BEGIN; ROLLBACK; CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; " +
	"UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES"

// Config holds the settings of a wrapped driver. The zero value is meant for
// production: zero means the default, and [Off] switches a duration off.
//
// An environment variable overrides each field that is a string, a bool or a
// duration, as in SQLKEEP_QUERY_TIMEOUT=2s or SQLKEEP_KEEP_ALIVE=off.
type Config struct {
	// Name labels the pool in logs, metrics and errors. The default is the name
	// given to Register, or else Application. Open pools that would share a name
	// get the suffixes "-2", "-3" and so on.
	Name string

	// Application is the value of the application tag. The default is
	// OTEL_SERVICE_NAME, or else the program's name.
	Application string
	// Tags go into every comment. Keys consist of letters, digits and "_".
	Tags map[string]string
	// OmitCaller leaves out the file, func and action tags.
	OmitCaller bool
	// OmitComments sends every statement as it was written.
	OmitComments bool
	// CommentAtEnd puts the comment at the end of a statement, for tools that read
	// only that or match on a statement's start. Where the end is in doubt, and on
	// embedded engines, it stays at the start.
	CommentAtEnd bool
	// SkipPackages lists import paths, such as the application's own database
	// helpers, that are passed over along with all below them when looking for
	// the calling line.
	SkipPackages []string
	// Traceparent, if set, gives the traceparent request tag for a statement's
	// context, or "" for none; see [WithRequestTag]. Package otelkeep has one for
	// OpenTelemetry.
	Traceparent func(context.Context) string

	// ValidateAfter is the silence after which a connection is pinged before it
	// is handed out. The default is 500 ms.
	ValidateAfter time.Duration
	// ValidateTimeout drops a connection whose check takes this long, however slow
	// the server is. By default a late check is raced against a new connection, and
	// a caller gives it up only after 30 s.
	ValidateTimeout time.Duration
	// ValidateQuery replaces the driver's ping, and any error drops the connection.
	// It runs on each new connection, and on a borrow once ValidateAfter has passed
	// since it last did.
	ValidateQuery string
	// KeepAlive is the longest time between pings of an idle connection. They
	// stop once the pool has been unused for 10 minutes. The default is 30 s,
	// or off for a driver whose socket is unknown.
	KeepAlive time.Duration
	// MaxIdleTime closes a connection unused for this long. Off by default.
	MaxIdleTime time.Duration
	// MaxLifetime retires a connection at this age, or up to 10% sooner. Off by
	// default.
	MaxLifetime time.Duration

	// ConnectTimeout bounds dial, TLS, login and OnConnect. The default is 2
	// minutes.
	ConnectTimeout time.Duration
	// ReconnectWait is how long callers wait out a restart, a failover or a full
	// server, once the pool has reached that server. The default is 5 s.
	ReconnectWait time.Duration
	// QueryTimeout bounds each statement until its rows are closed, and each
	// begin, commit, rollback and ping. Off by default.
	QueryTimeout time.Duration
	// SlowQuery logs a statement or commit that takes this long, without its text.
	// Off by default.
	SlowQuery time.Duration

	// OnConnect statements run on each new connection, and again after OnReuse and
	// after a reset by pgx's hook, go-mssqldb or Trino.
	OnConnect []string
	// OnReuse statements clear what a borrower left in the session; see
	// [PostgresReset]. A connection on which one fails is dropped. They also run
	// on each new connection, so that a mistake in them shows as an error.
	OnReuse []string

	// LeakThreshold is how long a connection may be held with no call running
	// and no row read before it is reported. The default is 30 s.
	LeakThreshold time.Duration
	// ReclaimLeaks ends the session of a reported connection on lib/pq, pgx and
	// go-sql-driver/mysql. Its holder then gets [ErrReclaimed].
	ReclaimLeaks bool
	// Logger receives leak reports and health events. The default is slog.Default().
	Logger *slog.Logger

	// Interceptors see each of the application's calls as it is sent, comment
	// included. The first is the outermost.
	Interceptors []sqlmw.Interceptor
}
