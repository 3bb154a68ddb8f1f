package bench;

import java.io.Serializable;
import java.util.function.Function;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.datastream.DataStream;

/** The input of the Nexmark queries, and the two that have no state. */
record Nexmark(Inputs inputs) {
    interface Projection<T> extends Function<NexmarkEvent.Bid, T>, Serializable {}

    static final TypeInformation<Row> ROW = TypeInformation.of(Row.class);
    /** Thousandths of a euro for a dollar. */
    private static final long EXCHANGE_RATE = 908;
    private static final long EVERY_NTH_AUCTION = 123;

    DataStream<NexmarkEvent> untimed() {
        String folder = inputs.args().input();
        return inputs.lines((instance, parallelism) -> new InterleavedFeed(folder, instance, parallelism))
                .map(new NexmarkEvent.Parser());
    }

    DataStream<NexmarkEvent> timed() {
        return untimed().assignTimestampsAndWatermarks(WatermarkStrategy.<NexmarkEvent>forMonotonousTimestamps()
                .withTimestampAssigner((event, previous) -> event.timestamp()));
    }

    /** What a projection makes of each bid, unless that is null. */
    static <T> DataStream<T> bids(DataStream<NexmarkEvent> events, Class<T> type, Projection<T> projection) {
        return events.flatMap(
                (event, out) -> {
                    T projected = event.bid == null ? null : projection.apply(event.bid);
                    if (projected != null) {
                        out.collect(projected);
                    }
                },
                TypeInformation.of(type));
    }

    DataStream<Row> currencyConversion() {
        var row = new Row();
        return bids(untimed(), Row.class, bid ->
                row.set(bid.auction, bid.bidder, bid.price * EXCHANGE_RATE, bid.dateTime + bid.extra.length()));
    }

    DataStream<Row> selection() {
        var row = new Row();
        return bids(untimed(), Row.class, bid ->
                bid.auction % EVERY_NTH_AUCTION == 0 ? row.set(bid.auction, bid.price, 0, 0) : null);
    }
}
