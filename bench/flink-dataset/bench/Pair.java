package bench;

import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.types.LongValue;

/** Two mutable numbers, so that nothing is boxed or allocated for a record. */
public final class Pair extends Tuple2<LongValue, LongValue> {
    public Pair() {
        super(new LongValue(), new LongValue());
    }

    long first() {
        return f0.getValue();
    }

    long second() {
        return f1.getValue();
    }

    Pair set(long first, long second) {
        f0.setValue(first);
        f1.setValue(second);
        return this;
    }
}
