package bench;

import bench.NexmarkRecords.Newcomer;
import bench.NexmarkRecords.Resident;
import java.util.Set;
import org.apache.flink.api.common.functions.CoGroupFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Queries 3 and 8, which join people with their auctions. */
final class NexmarkJoins {
    private static final Set<String> LOCAL_STATES = Set.of("or", "id", "ca");
    private static final long LOCAL_CATEGORY = 10;
    /** A seller and an auction. */
    private static final OutputTag<Event> ITEMS = new OutputTag<>("items", TypeInformation.of(Event.class));
    private static final OutputTag<Long> SELLERS = new OutputTag<>("sellers", Types.LONG);

    static DataStream<Row> localItems(Nexmark input) {
        var residents = input.untimed().process(new LocalSides());
        return residents.connect(residents.getSideOutput(ITEMS))
                .keyBy(resident -> resident.id, Event.KEY, Types.LONG)
                .process(new LocalItems());
    }

    private static final class LocalSides extends ProcessFunction<NexmarkEvent, Resident> {
        @Override
        public void processElement(NexmarkEvent event, Context context, Collector<Resident> out) {
            var person = event.person;
            if (person != null && LOCAL_STATES.contains(person.state)) {
                out.collect(new Resident().set(person.id, person.name, person.city, person.state));
            } else if (event.auction != null && event.auction.category == LOCAL_CATEGORY) {
                context.output(ITEMS, new Event(event.auction.seller, event.auction.id));
            }
        }
    }

    private static final class LocalItems extends KeyedCoProcessFunction<Long, Resident, Event, Row> {
        private final Row row = new Row();
        private transient ValueState<Resident> seller;
        /** The auctions that came before their seller. */
        private transient ListState<Long> early;

        @Override
        public void open(OpenContext context) {
            seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", Resident.class));
            early = getRuntimeContext().getListState(new ListStateDescriptor<>("early", Types.LONG));
        }

        @Override
        public void processElement1(Resident resident, Context context, Collector<Row> out) throws Exception {
            for (long auction : early.get()) {
                out.collect(selling(resident, auction));
            }
            early.clear();
            seller.update(resident);
        }

        @Override
        public void processElement2(Event item, Context context, Collector<Row> out) throws Exception {
            Resident resident = seller.value();
            if (resident == null) {
                early.add(item.value);
            } else {
                out.collect(selling(resident, item.value));
            }
        }

        private Row selling(Resident resident, long auction) {
            return row.set(auction, resident.name.hashCode(), resident.city.hashCode(), resident.state.hashCode());
        }
    }

    static DataStream<Row> newSellers(Nexmark input) {
        var people = input.timed().process(new NewSides());
        return people.coGroup(people.getSideOutput(SELLERS))
                .where(person -> person.id, Types.LONG)
                .equalTo(seller -> seller, Types.LONG)
                .window(TumblingEventTimeWindows.of(NexmarkWindows.WINDOW))
                .apply(new NewSellers());
    }

    private static final class NewSides extends ProcessFunction<NexmarkEvent, Newcomer> {
        @Override
        public void processElement(NexmarkEvent event, Context context, Collector<Newcomer> out) {
            if (event.person != null) {
                out.collect(new Newcomer().set(event.person.id, event.person.name, event.person.dateTime));
            } else if (event.auction != null) {
                context.output(SELLERS, event.auction.seller);
            }
        }
    }

    private static final class NewSellers implements CoGroupFunction<Newcomer, Long, Row> {
        private final Row row = new Row();

        @Override
        public void coGroup(Iterable<Newcomer> people, Iterable<Long> auctions, Collector<Row> out) {
            if (auctions.iterator().hasNext()) {
                for (Newcomer person : people) {
                    // A co-group function is not told its window.
                    long start = person.time - person.time % NexmarkWindows.WINDOW.toMillis();
                    out.collect(row.set(person.id, person.name.hashCode(), start, 0));
                }
            }
        }
    }

    private NexmarkJoins() {}
}
