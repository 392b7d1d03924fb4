package sqlkeep

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ngrok/sqlmw"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// Off switches off a duration in [Config], [Limits] or a context.
const Off time.Duration = -1

// PostgresReset is the statement for Config.OnReuse on PostgreSQL. It ends an
// open transaction and clears settings, the role, cursors, temporary tables,
// advisory locks and LISTEN. Prepared statements and DSN settings stay.
//
// It starts with BEGIN because a lone ROLLBACK would put a warning in the
// server's log on every borrow.
const PostgresReset = "BEGIN; ROLLBACK; CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; " +
	"UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES"

// Config holds the settings of a wrapped driver. The zero value is meant for
// production: zero means the default, and [Off] switches a duration off.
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
	// OmitCaller leaves out the file and func tags.
	OmitCaller bool
	// OmitComments sends every statement as it was written.
	OmitComments bool
	// SkipPackages lists import paths, such as the application's own database
	// helpers, that are passed over along with all below them when looking for
	// the calling line.
	SkipPackages []string
	// Traceparent, if set, gives the traceparent request tag for a statement's
	// context, or "" for none. Package otelkeep has one for OpenTelemetry.
	Traceparent func(context.Context) string

	// ValidateAfter is the silence after which a connection is pinged before it
	// is handed out. The default is 500 ms.
	ValidateAfter time.Duration
	// ValidateTimeout bounds that check. The default is 1 s, or 5 s for a driver
	// whose socket is unknown. A caller waits for half of the time to its deadline,
	// but at least 100 ms and twice as long as recent pings took.
	ValidateTimeout time.Duration
	// ValidateQuery replaces the driver's ping. Any error drops the connection.
	ValidateQuery string
	// KeepAlive is the longest time between pings of an idle connection. They
	// stop once the pool has been unused for 10 minutes. The default is 30 s,
	// or off for a driver whose socket is unknown.
	KeepAlive time.Duration
	// MaxIdleTime closes a connection unused for this long. Off by default.
	MaxIdleTime time.Duration
	// MaxLifetime retires a connection at this age, less up to a tenth. Off by
	// default.
	MaxLifetime time.Duration

	// ConnectTimeout bounds dial, TLS, login and OnConnect. The default is 2
	// minutes.
	ConnectTimeout time.Duration
	// QueryTimeout bounds each statement until its rows are closed, and each
	// begin, commit and rollback. Off by default.
	QueryTimeout time.Duration

	// OnConnect statements run on each new connection, and again after OnReuse.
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
	// Logger receives leak reports. The default is slog.Default().
	Logger *slog.Logger

	// Interceptors see each of the application's calls as it is sent, comment
	// included. The first is the outermost.
	Interceptors []sqlmw.Interceptor
}

// never stands for Off. It is longer than any program runs, and still leaves
// room to add a clock reading.
const never time.Duration = 1 << 62

// resolve applies the meanings of zero and Off.
func resolve(d, fallback time.Duration) time.Duration {
	switch {
	case d == 0:
		return fallback
	case d < 0:
		return never
	}
	return min(d, never)
}

func checkDuration(field string, d time.Duration) error {
	if d < 0 && d != Off {
		return fmt.Errorf("sqlkeep: %s is %v: use a positive duration, 0 for the default or sqlkeep.Off", field, d)
	}
	return nil
}

// settings is a checked Config. The durations stay as they were given, because
// some defaults depend on the driver.
type settings struct {
	Config
	tags          sqltext.Tags
	resolver      *stack.Resolver
	queryTimeout  time.Duration
	leakThreshold time.Duration
}

var tagKey = regexp.MustCompile(`^[A-Za-z0-9_]+$`)

func newSettings(cfg Config) (*settings, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	if cfg.Application == "" {
		cfg.Application = cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), programName())
	}
	cfg.Name = cmp.Or(cfg.Name, cfg.Application)
	cfg.OnConnect, cfg.OnReuse = slices.Clone(cfg.OnConnect), slices.Clone(cfg.OnReuse)
	cfg.Interceptors = slices.Clone(cfg.Interceptors)

	s := &settings{
		Config:        cfg,
		tags:          sqltext.Tags{sqltext.NewTag("application", cfg.Application)},
		resolver:      stack.NewResolver(cfg.SkipPackages),
		queryTimeout:  resolve(cfg.QueryTimeout, never),
		leakThreshold: resolve(cfg.LeakThreshold, 30*time.Second),
	}
	for _, key := range slices.Sorted(maps.Keys(cfg.Tags)) {
		s.tags = s.tags.With(sqltext.NewTag(key, cfg.Tags[key]))
	}
	return s, nil
}

func programName() string {
	if len(os.Args) == 0 {
		return "unknown"
	}
	return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
}

func (cfg *Config) check() error {
	for _, f := range []struct {
		name string
		d    time.Duration
	}{
		{"ValidateAfter", cfg.ValidateAfter}, {"ValidateTimeout", cfg.ValidateTimeout},
		{"KeepAlive", cfg.KeepAlive}, {"MaxIdleTime", cfg.MaxIdleTime}, {"MaxLifetime", cfg.MaxLifetime},
		{"ConnectTimeout", cfg.ConnectTimeout}, {"QueryTimeout", cfg.QueryTimeout},
		{"LeakThreshold", cfg.LeakThreshold},
	} {
		if err := checkDuration("Config."+f.name, f.d); err != nil {
			return err
		}
	}
	for key := range cfg.Tags {
		if !tagKey.MatchString(key) {
			return fmt.Errorf("sqlkeep: Config.Tags has the key %q: use letters, digits and _", key)
		}
	}
	for _, f := range []struct {
		name string
		list []string
	}{{"SkipPackages", cfg.SkipPackages}, {"OnConnect", cfg.OnConnect}, {"OnReuse", cfg.OnReuse}} {
		if i := slices.IndexFunc(f.list, func(s string) bool { return strings.TrimSpace(s) == "" }); i >= 0 {
			return fmt.Errorf("sqlkeep: Config.%s[%d] is empty: remove it", f.name, i)
		}
	}
	for i, in := range cfg.Interceptors {
		if in == nil {
			return fmt.Errorf("sqlkeep: Config.Interceptors[%d] is nil: remove it", i)
		}
	}
	return nil
}

func (s *settings) logger() *slog.Logger { return cmp.Or(s.Logger, slog.Default()) }
