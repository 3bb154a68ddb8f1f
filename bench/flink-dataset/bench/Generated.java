package bench;

import static bench.Spec.SPLITS;

import java.io.IOException;
import java.io.Serializable;
import org.apache.flink.api.common.io.GenericInputFormat;
import org.apache.flink.core.io.GenericInputSplit;

/** Generates the records in the splits of one source instance, into one reused object. */
final class Generated<T> extends GenericInputFormat<T> {
    interface Filler<T> extends Serializable {
        void fill(long index, T record);
    }

    private final long records;
    private final Filler<T> filler;
    private int instances;
    private long next;

    Generated(long records, Filler<T> filler) {
        this.records = records;
        this.filler = filler;
    }

    @Override
    public void open(GenericInputSplit split) throws IOException {
        super.open(split);
        instances = split.getTotalNumberOfSplits();
        next = partitionNumber;
        Total.startClock();
    }

    @Override
    public boolean reachedEnd() {
        return next >= records;
    }

    @Override
    public T nextRecord(T record) {
        filler.fill(next, record);
        long split = next % SPLITS;
        next += split + instances < SPLITS ? instances : SPLITS - split + partitionNumber;
        return record;
    }
}
