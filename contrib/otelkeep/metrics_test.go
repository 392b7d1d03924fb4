package otelkeep_test

import (
	"database/sql"
	"os"
	"os/exec"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/internal/pooltest"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
)

const semconv = "db.client.connection."

func register(t *testing.T, provider metric.MeterProvider, db *sql.DB, opts ...otelkeep.Option) metric.Registration {
	t.Helper()
	registration, err := otelkeep.Register(provider, sqlkeep.PoolOf(db), opts...)
	require.NoError(t, err)
	return registration
}

type readerFunc func(*testing.T, *sql.DB, ...otelkeep.Option) sdk.Reader

func replayingReader(t *testing.T, db *sql.DB, opts ...otelkeep.Option) sdk.Reader {
	t.Helper()
	reader := sdk.NewManualReader()
	register(t, sdk.NewMeterProvider(sdk.WithReader(reader)), db, opts...)
	return reader
}

func producingReader(t *testing.T, db *sql.DB, opts ...otelkeep.Option) sdk.Reader {
	t.Helper()
	producer := new(otelkeep.Producer)
	reader := sdk.NewManualReader(sdk.WithProducer(producer))
	register(t, sdk.NewMeterProvider(sdk.WithReader(reader)), db, append(opts, otelkeep.WithProducer(producer))...)
	return reader
}

// bothWays runs a test in a synctest bubble, without a producer and with one.
func bothWays(t *testing.T, test func(*testing.T, readerFunc)) {
	for name, readerOf := range map[string]readerFunc{"replayed": replayingReader, "produced": producingReader} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, readerOf) }) })
	}
}

func collect(t *testing.T, reader sdk.Reader) map[string]metricdata.Metrics {
	t.Helper()
	var data metricdata.ResourceMetrics
	assert.NoError(t, reader.Collect(t.Context(), &data))
	byName := map[string]metricdata.Metrics{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			assert.NotContains(t, byName, m.Name, "exported twice")
			byName[m.Name] = m
		}
	}
	return byName
}

func useTime(t *testing.T, reader sdk.Reader) metricdata.HistogramDataPoint[float64] {
	t.Helper()
	h, _ := collect(t, reader)[semconv+"use_time"].Data.(metricdata.Histogram[float64])
	if len(h.DataPoints) == 0 {
		return metricdata.HistogramDataPoint[float64]{}
	}
	return h.DataPoints[0]
}

func TestHistogramsEqualThePoolsEvenAtTheBounds(t *testing.T) {
	bothWays(t, func(t *testing.T, readerOf readerFunc) {
		db := pooltest.Open(t, sqlkeep.Config{LeakThreshold: sqlkeep.Off})
		pool, reader := sqlkeep.PoolOf(db), readerOf(t, db)
		buckets := pool.Stats().Hold.Buckets
		for _, past := range []time.Duration{0, time.Nanosecond} {
			for repeats := 1; repeats <= 30; repeats++ {
				for _, b := range buckets[:len(buckets)-1] {
					for range repeats {
						pooltest.Hold(t, db, b.Max+past)
					}
				}
				want, got := pool.Stats().Hold, useTime(t, reader)
				require.Equal(t, want.Count, got.Count)
				require.InEpsilon(t, want.Sum.Seconds(), got.Sum, 1e-9)
				require.Len(t, got.BucketCounts, len(want.Buckets))
				for i, b := range want.Buckets {
					require.Equal(t, b.Count, got.BucketCounts[i], "up to %v, after %d repeats", b.Max, repeats)
				}
			}
		}
	})
}

func TestEveryReaderSeesEachDurationOnce(t *testing.T) {
	const holds = 2000
	db := pooltest.Open(t, sqlkeep.Config{})
	cumulative := sdk.NewManualReader()
	delta := sdk.NewManualReader(sdk.WithTemporalitySelector(sdk.DeltaTemporalitySelector))
	register(t, sdk.NewMeterProvider(sdk.WithReader(cumulative), sdk.WithReader(delta)), db)

	var deltas uint64
	var readers sync.WaitGroup
	for range holds / 10 {
		readers.Go(func() { useTime(t, cumulative) })
		readers.Go(func() { deltas += useTime(t, delta).Count })
		for range 10 {
			pooltest.Hold(t, db, 0)
		}
		readers.Wait()
	}
	assert.EqualValues(t, holds, useTime(t, cumulative).Count)
	assert.EqualValues(t, holds, deltas+useTime(t, delta).Count)
}

func TestFiguresThatNeedLimitAppearWithIt(t *testing.T) { bothWays(t, testFiguresThatNeedLimit) }

func testFiguresThatNeedLimit(t *testing.T, readerOf readerFunc) {
	db := pooltest.Open(t, sqlkeep.Config{})
	reader := readerOf(t, db)
	pooltest.Hold(t, db, 0)
	without := collect(t, reader)

	limited, err := sqlkeep.Limit(db, sqlkeep.Limits{})
	require.NoError(t, err)
	require.NoError(t, limited.Ping())
	with := collect(t, reader)

	for name, want := range map[string]struct {
		unit       string
		needsLimit bool
	}{
		"count": {"{connection}", false}, "create_time": {"s", false}, "use_time": {"s", false},
		"limit": {"{connection}", true}, "max": {"{connection}", true}, "idle.max": {"{connection}", true}, "idle.min": {"{connection}", true},
		"pending_requests": {"{request}", true}, "timeouts": {"{timeout}", true}, "wait_time": {"s", true},
	} {
		assert.Equal(t, want.unit, with[semconv+name].Unit, name)
		assert.Equal(t, want.needsLimit, without[semconv+name].Data == nil, name)
	}
}

func TestPoolsAreToldApartAndUnregisteredSingly(t *testing.T) {
	reader := sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	first := register(t, provider, pooltest.Open(t, sqlkeep.Config{Name: "db"}))
	register(t, provider, pooltest.Open(t, sqlkeep.Config{Name: "db"}))
	pools := func() (names []string) {
		for _, point := range collect(t, reader)["sqlkeep.connection.leaks"].Data.(metricdata.Sum[int64]).DataPoints {
			name, _ := point.Attributes.Value(semconv + "pool.name")
			names = append(names, name.AsString())
		}
		return names
	}
	assert.ElementsMatch(t, []string{"db", "db-2"}, pools())

	require.NoError(t, first.Unregister())
	assert.Equal(t, []string{"db-2"}, pools())
}

func search(db *sql.DB, d time.Duration) { _, _ = db.Exec("SELECT", d) }
func report(db *sql.DB, d time.Duration) { _, _ = db.Exec("SELECT", d) }

func byFunction[N int64 | float64](m metricdata.Metrics) map[string]N {
	values := map[string]N{}
	for _, point := range m.Data.(metricdata.Sum[N]).DataPoints {
		function, _ := point.Attributes.Value("code.function.name")
		values[function.AsString()] = point.Value
	}
	return values
}

func TestQueryTimeAndErrorsAreExportedAndByFunctionIfAsked(t *testing.T) {
	bothWays(t, func(t *testing.T, readerOf readerFunc) {
		db := pooltest.Open(t, sqlkeep.Config{})
		report(db, 3*time.Second)
		report(db, -time.Second)
		search(db, -250*time.Millisecond)

		plain := collect(t, readerOf(t, db))
		duration := plain["sqlkeep.query.duration"].Data.(metricdata.Histogram[float64]).DataPoints[0]
		assert.EqualValues(t, 3, duration.Count)
		assert.InDelta(t, 4.25, duration.Sum, 1e-9)
		assert.Equal(t, map[string]int64{"": 2}, byFunction[int64](plain["sqlkeep.query.errors"]))
		assert.NotContains(t, plain, "sqlkeep.func.queries")

		const named = "otelkeep_test.report"
		asked := collect(t, readerOf(t, db, otelkeep.ByFunction(1)))
		assert.Equal(t, map[string]int64{named: 2, "other": 1}, byFunction[int64](asked["sqlkeep.func.queries"]))
		assert.Equal(t, map[string]int64{named: 1, "other": 1}, byFunction[int64](asked["sqlkeep.func.query.errors"]))
		assert.Equal(t, map[string]float64{named: 4, "other": 0.25}, byFunction[float64](asked["sqlkeep.func.query.time"]))
	})
}

func TestABusyPoolIsCountedExactly(t *testing.T) {
	const calls = 110_000
	db := pooltest.Open(t, sqlkeep.Config{})
	producing, replaying := producingReader(t, db), replayingReader(t, db)
	for range calls {
		search(db, 0)
	}

	assert.EqualValues(t, calls, useTime(t, producing).Count)
	assert.EqualValues(t, calls, useTime(t, replaying).Count)
}

// The global provider can be set only once, so this test runs in a process of its own.
func TestCallsFromBeforeTheGlobalProviderWasSetAreCounted(t *testing.T) {
	if os.Getenv("OTELKEEP_TEST_ALONE") == "" {
		t.Setenv("OTELKEEP_TEST_ALONE", "1")
		out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	synctest.Test(t, func(t *testing.T) {
		db, reader := pooltest.Open(t, sqlkeep.Config{}), sdk.NewManualReader()
		register(t, nil, db)
		search(db, 0)
		time.Sleep(time.Minute)
		otel.SetMeterProvider(sdk.NewMeterProvider(sdk.WithReader(reader)))
		assert.EqualValues(t, 1, useTime(t, reader).Count)
	})
}

func TestAProducerServesSeveralPoolsAndDropsAnUnregisteredOne(t *testing.T) {
	producer := new(otelkeep.Producer)
	reader := sdk.NewManualReader(sdk.WithProducer(producer))
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	var registrations []metric.Registration
	for _, name := range []string{"orders", "reports"} {
		db := pooltest.Open(t, sqlkeep.Config{Name: name})
		pooltest.Hold(t, db, 0)
		registrations = append(registrations, register(t, provider, db, otelkeep.WithProducer(producer)))
	}
	assert.Len(t, collect(t, reader)[semconv+"use_time"].Data.(metricdata.Histogram[float64]).DataPoints, 2)

	require.NoError(t, registrations[0].Unregister())
	point := useTime(t, reader)
	name, _ := point.Attributes.Value(semconv + "pool.name")
	assert.Equal(t, "reports", name.AsString())
	require.NoError(t, registrations[1].Unregister())
	assert.Empty(t, collect(t, reader))
}

func TestANilPoolIsRefused(t *testing.T) {
	_, err := otelkeep.Register(nil, nil)
	assert.ErrorContains(t, err, "otelkeep: the pool is nil")
}
