package bench;

import bench.NexmarkRecords.Lot;
import bench.NexmarkRecords.Offer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.AggregatingState;
import org.apache.flink.api.common.state.AggregatingStateDescriptor;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Queries 4 and 6, which average the prices of closed auctions. */
final class NexmarkClosed {
    /** The grain of the timers that drop stray bids, in milliseconds. */
    private static final long SWEEP = 1_000;
    /** Sales are put in order within windows of this size. */
    private static final Duration ORDERING = Duration.ofSeconds(1);
    private static final int RECENT_SALES = 10;
    private static final OutputTag<Lot> LOTS = new OutputTag<>("lots", TypeInformation.of(Lot.class));

    static DataStream<Row> averageByCategory(Nexmark input) {
        return averages(input, lot -> lot.category, new MeanOfAll());
    }

    static DataStream<Row> averageBySeller(Nexmark input) {
        return averages(input, lot -> lot.seller, new MeanOfRecent());
    }

    private static DataStream<Row> averages(Nexmark input, KeySelector<Lot, Long> key, Mean mean) {
        var offers = input.timed().process(new Sides());
        return offers.connect(offers.getSideOutput(LOTS))
                .keyBy(offer -> offer.auction, lot -> lot.auction, Types.LONG)
                .process(new Auctioneer())
                .keyBy(key, Types.LONG)
                .window(TumblingEventTimeWindows.of(ORDERING))
                .process(new Averages(mean));
    }

    private static final class Sides extends ProcessFunction<NexmarkEvent, Offer> {
        private final Offer offer = new Offer();
        private final Lot lot = new Lot();

        @Override
        public void processElement(NexmarkEvent event, Context context, Collector<Offer> out) {
            if (event.bid != null) {
                out.collect(offer.set(event.bid.auction, event.bid.price, event.bid.dateTime));
            } else if (event.auction != null) {
                var own = event.auction;
                context.output(LOTS, lot.set(own.id, own.seller, own.category, own.dateTime, own.expires, 0));
            }
        }
    }

    /** Emits each auction that has had a bid, when it expires. */
    private static final class Auctioneer extends KeyedCoProcessFunction<Long, Offer, Lot, Lot> {
        private transient ValueState<Lot> state;
        /** Bids without an auction. Once the watermark has passed one, no auction can claim it. */
        private transient ListState<Offer> stray;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("lot", Lot.class));
            stray = getRuntimeContext().getListState(new ListStateDescriptor<>("stray", Offer.class));
        }

        @Override
        public void processElement1(Offer offer, Context context, Collector<Lot> out) throws Exception {
            Lot lot = state.value();
            if (lot == null) {
                stray.add(offer);
                context.timerService().registerEventTimeTimer((offer.time / SWEEP + 1) * SWEEP);
            } else if (raise(lot, offer)) {
                state.update(lot);
            }
        }

        @Override
        public void processElement2(Lot lot, Context context, Collector<Lot> out) throws Exception {
            for (Offer offer : stray.get()) {
                raise(lot, offer);
            }
            stray.clear();
            state.update(lot);
            context.timerService().registerEventTimeTimer(lot.expires);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Lot> out) throws Exception {
            Lot lot = state.value();
            if (lot == null) {
                List<Offer> later = new ArrayList<>();
                for (Offer offer : stray.get()) {
                    if (offer.time > time) {
                        later.add(offer);
                    }
                }
                stray.update(later);
            } else if (lot.expires == time) {
                state.clear();
                if (lot.price > 0) {
                    out.collect(lot);
                }
            }
        }

        /** Tells whether the bid is now the highest. */
        private static boolean raise(Lot lot, Offer offer) {
            boolean leads = offer.price > lot.price && lot.opens <= offer.time && offer.time <= lot.expires;
            if (leads) {
                lot.price = offer.price;
            }
            return leads;
        }
    }

    /** The key's mean after each sale, in the order of expiry and then of auction. */
    private static final class Averages extends ProcessWindowFunction<Lot, Row, Long, TimeWindow> {
        private static final Comparator<Lot> CLOSING =
                Comparator.<Lot>comparingLong(lot -> lot.expires).thenComparingLong(lot -> lot.auction);

        private final Row row = new Row();
        private final Mean function;
        private transient AggregatingState<Long, Long> mean;

        Averages(Mean function) {
            this.function = function;
        }

        @Override
        public void open(OpenContext context) {
            mean = getRuntimeContext()
                    .getAggregatingState(new AggregatingStateDescriptor<>("mean", function, long[].class));
        }

        @Override
        public void process(Long key, Context context, Iterable<Lot> lots, Collector<Row> out) throws Exception {
            List<Lot> sales = new ArrayList<>();
            lots.forEach(sales::add);
            sales.sort(CLOSING);
            for (Lot lot : sales) {
                mean.add(lot.price);
                out.collect(row.set(key, lot.auction, mean.get(), 0));
            }
        }
    }

    /** An accumulator begins with the number of sales and the sum of the prices that count. */
    private interface Mean extends AggregateFunction<Long, long[], Long> {
        @Override
        default long[] merge(long[] first, long[] second) {
            throw new UnsupportedOperationException("only the state of sessions is merged");
        }
    }

    private static final class MeanOfAll implements Mean {
        @Override
        public long[] createAccumulator() {
            return new long[2];
        }

        @Override
        public long[] add(Long price, long[] totals) {
            totals[0]++;
            totals[1] += price;
            return totals;
        }

        @Override
        public Long getResult(long[] totals) {
            return totals[1] / totals[0];
        }
    }

    /** The rest of the accumulator is a ring of prices. */
    private static final class MeanOfRecent implements Mean {
        @Override
        public long[] createAccumulator() {
            return new long[2 + RECENT_SALES];
        }

        @Override
        public long[] add(Long price, long[] totals) {
            int oldest = 2 + (int) (totals[0]++ % RECENT_SALES);
            totals[1] += price - totals[oldest];
            totals[oldest] = price;
            return totals;
        }

        @Override
        public Long getResult(long[] totals) {
            return totals[1] / Math.min(totals[0], RECENT_SALES);
        }
    }

    private NexmarkClosed() {}
}
