package bench;

import bench.NexmarkRecords.HighBid;
import bench.NexmarkRecords.Interest;
import bench.NexmarkRecords.Scored;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingProcessingTimeWindows;
import org.apache.flink.streaming.api.windowing.triggers.Trigger;
import org.apache.flink.streaming.api.windowing.triggers.TriggerResult;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.types.LongValue;

/** Queries 5, 7, 11 and 12, which aggregate bids in windows. */
final class NexmarkWindows {
    private interface Report<T> extends Serializable {
        T of(long key, TimeWindow window, long count);
    }

    static final Duration WINDOW = Duration.ofSeconds(10);
    private static final Duration SLIDE = Duration.ofSeconds(2);
    private static final Duration GAP = Duration.ofSeconds(10);

    static DataStream<Row> hotItems(Nexmark input) {
        var interest = new Interest();
        var row = new Row();
        var ties = Types.LIST(TypeInformation.of(Interest.class));
        var windows = keys(input.timed(), bid -> bid.auction).window(SlidingEventTimeWindows.of(WINDOW, SLIDE));
        return count(windows, Interest.class, (auction, window, bids) -> interest.set(auction, bids, window.getEnd()))
                .keyBy(counted -> counted.windowEnd, Types.LONG)
                .window(TumblingEventTimeWindows.of(SLIDE))
                .aggregate(new Greatest<>(), ties, ties)
                .flatMap(
                        (hottest, out) -> hottest.forEach(
                                hot -> out.collect(row.set(hot.auction, hot.bids, hot.windowEnd, 0))),
                        Nexmark.ROW);
    }

    /** Each auction's highest bids are found first, so that all instances share the work. */
    static DataStream<Row> highestBids(Nexmark input) {
        var high = new HighBid();
        var row = new Row();
        var type = TypeInformation.of(HighBid.class);
        var ties = Types.LIST(type);
        return Nexmark.bids(
                        input.timed(),
                        HighBid.class,
                        bid -> high.set(bid.auction, bid.bidder, bid.price, bid.dateTime, bid.extra))
                .keyBy(bid -> bid.auction, Types.LONG)
                .window(TumblingEventTimeWindows.of(WINDOW))
                .aggregate(new Greatest<>(), ties, ties)
                .flatMap((highest, out) -> highest.forEach(out::collect), type)
                .windowAll(TumblingEventTimeWindows.of(WINDOW))
                .aggregate(new Greatest<>(), ties, ties)
                .flatMap(
                        (highest, out) -> highest.forEach(bid -> out.collect(
                                row.set(bid.auction, bid.bidder, bid.price, bid.time + bid.extra.hashCode()))),
                        Nexmark.ROW);
    }

    static DataStream<Row> sessions(Nexmark input) {
        var row = new Row();
        var windows = keys(input.timed(), bid -> bid.bidder).window(EventTimeSessionWindows.withGap(GAP));
        return count(windows, Row.class, (bidder, window, bids) ->
                row.set(bidder, bids, window.getStart(), window.getEnd()));
    }

    static DataStream<Row> bidsByTheClock(Nexmark input) {
        var row = new Row();
        var windows = keys(input.untimed(), bid -> bid.bidder)
                .window(TumblingProcessingTimeWindows.of(WINDOW))
                .trigger(new ClockOrEnd());
        return count(windows, Row.class, (bidder, window, bids) -> {
            row.times = bids;
            return row.set(bidder, 0, 0, 0);
        });
    }

    private static KeyedStream<Long, Long> keys(DataStream<NexmarkEvent> events, Nexmark.Projection<Long> key) {
        return Nexmark.bids(events, Long.class, key).keyBy(own -> own, Types.LONG);
    }

    private static <T> DataStream<T> count(
            WindowedStream<Long, Long, TimeWindow> windows, Class<T> type, Report<T> report) {
        WindowFunction<LongValue, T, Long, TimeWindow> emit =
                (key, window, result, out) -> out.collect(report.of(key, window, result.iterator().next().getValue()));
        return windows.aggregate(new Count(), emit, TypeInformation.of(LongValue.class), TypeInformation.of(type));
    }

    private static final class Count implements AggregateFunction<Long, LongValue, LongValue> {
        @Override
        public LongValue createAccumulator() {
            return new LongValue();
        }

        @Override
        public LongValue add(Long key, LongValue count) {
            count.setValue(count.getValue() + 1);
            return count;
        }

        @Override
        public LongValue merge(LongValue count, LongValue other) {
            count.setValue(count.getValue() + other.getValue());
            return count;
        }

        @Override
        public LongValue getResult(LongValue count) {
            return count;
        }
    }

    /** All the records that have the greatest score. Those from a shuffle are not reused, so they can be kept. */
    private static final class Greatest<T extends Scored> implements AggregateFunction<T, List<T>, List<T>> {
        @Override
        public List<T> createAccumulator() {
            return new ArrayList<>(1);
        }

        @Override
        public List<T> add(T record, List<T> ties) {
            long best = ties.isEmpty() ? Long.MIN_VALUE : ties.get(0).score();
            if (record.score() > best) {
                ties.clear();
            }
            if (record.score() >= best) {
                ties.add(record);
            }
            return ties;
        }

        @Override
        public List<T> merge(List<T> ties, List<T> other) {
            other.forEach(record -> add(record, ties));
            return ties;
        }

        @Override
        public List<T> getResult(List<T> ties) {
            return ties;
        }
    }

    /**
     * Fires by the clock, or at the end of the input, where the default trigger would drop the window.
     *
     * <p>The window operator's own timer for cleaning up serves for the clock. So this registers one
     * timer for each record, as the default trigger does.
     */
    private static final class ClockOrEnd extends Trigger<Object, TimeWindow> {
        @Override
        public TriggerResult onElement(Object record, long timestamp, TimeWindow window, TriggerContext context) {
            context.registerEventTimeTimer(Long.MAX_VALUE);
            return TriggerResult.CONTINUE;
        }

        @Override
        public TriggerResult onProcessingTime(long time, TimeWindow window, TriggerContext context) {
            return TriggerResult.FIRE;
        }

        @Override
        public TriggerResult onEventTime(long time, TimeWindow window, TriggerContext context) {
            return TriggerResult.FIRE_AND_PURGE;
        }

        @Override
        public void clear(TimeWindow window, TriggerContext context) {
            context.deleteEventTimeTimer(Long.MAX_VALUE);
        }
    }

    private NexmarkWindows() {}
}
