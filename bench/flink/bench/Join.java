package bench;

import org.apache.flink.api.common.functions.JoinFunction;
import org.apache.flink.api.common.functions.Partitioner;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedMultiInput;
import org.apache.flink.streaming.api.operators.InputSelectable;
import org.apache.flink.streaming.api.operators.InputSelection;
import org.apache.flink.streaming.api.operators.TwoInputStreamOperator;
import org.apache.flink.streaming.api.windowing.assigners.GlobalWindows;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.MathUtils;

/** Joins orders with customers. The DataStream API's own join sorts both, so this one hashes. */
final class Join extends AbstractStreamOperator<Row>
        implements TwoInputStreamOperator<Event, Event, Row>, BoundedMultiInput, InputSelectable {
    /** Orders are looked up in runs, so that their misses of the CPU's cache overlap. */
    private static final int RUN = 128;

    private final long[] keys = new long[RUN];
    private final long[] values = new long[RUN];
    private int waiting;
    private transient LongTable customers;
    private transient StreamRecord<Row> joined;
    private boolean isBuilt;

    static DataStream<Row> build(Inputs inputs) {
        Generator generator = inputs.args().generator();
        long records = inputs.args().records();
        var customers = inputs.events(Generator.customers(records), (i, out) -> out.collect(generator.left(i)));
        var orders = inputs.events(records, (i, out) -> out.collect(generator.order(i, records)));
        var type = TypeInformation.of(Row.class);
        if (Settings.BUILT_IN_ONLY) {
            var row = new Row();
            JoinFunction<Event, Event, Row> join = (left, right) -> row.set(left.key, left.value, right.value, 0);
            return customers.join(orders)
                    .where(Event.KEY, Types.LONG)
                    .equalTo(Event.KEY, Types.LONG)
                    .window(GlobalWindows.createWithEndOfStreamTrigger())
                    .apply(join, type);
        }
        // The hash of keyBy, without the sorting that follows keyBy in batch mode.
        Partitioner<Long> byHash = (key, instances) -> MathUtils.murmurHash(key.hashCode()) % instances;
        return customers.partitionCustom(byHash, Event.KEY)
                .connect(orders.partitionCustom(byHash, Event.KEY))
                .transform("join", type, new Join());
    }

    @Override
    public void open() {
        customers = new LongTable();
        joined = new StreamRecord<>(new Row());
    }

    @Override
    public InputSelection nextSelection() {
        return isBuilt ? InputSelection.SECOND : InputSelection.FIRST;
    }

    @Override
    public void endInput(int input) {
        isBuilt = true;
        probe();
    }

    @Override
    public void processElement1(StreamRecord<Event> record) {
        Event customer = record.getValue();
        customers.add(customer.key, customer.value);
    }

    @Override
    public void processElement2(StreamRecord<Event> record) {
        Event order = record.getValue();
        keys[waiting] = order.key;
        values[waiting] = order.value;
        if (++waiting == RUN) {
            probe();
        }
    }

    private void probe() {
        customers.prefetch(keys, waiting);
        for (int i = 0; i < waiting; i++) {
            long key = keys[i];
            long amount = values[i];
            customers.find(key, value -> output.collect(joined.replace(joined.getValue().set(key, value, amount, 0))));
        }
        waiting = 0;
    }
}
