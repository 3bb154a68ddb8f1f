package bench;

import static bench.Spec.*;

import java.util.List;
import java.util.stream.LongStream;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.operators.base.ReduceOperatorBase.CombineHint;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.DataSet;
import org.apache.flink.api.java.ExecutionEnvironment;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.types.LongValue;

/** Gives each point the nearest of the centroids, which are a broadcast variable. */
final class KMeans extends RichMapFunction<Pair, KMeans.Cluster> {
    /** An id, the coordinates and a count. */
    public static final class Cluster extends Tuple4<LongValue, LongValue, LongValue, LongValue> {
        public Cluster() {
            super(new LongValue(), new LongValue(), new LongValue(), new LongValue());
        }

        Cluster set(long id, long x, long y, long count) {
            f0.setValue(id);
            f1.setValue(x);
            f2.setValue(y);
            f3.setValue(count);
            return this;
        }

        Cluster merge(Cluster other) {
            return set(id(), x() + other.x(), y() + other.y(), count() + other.count());
        }

        long id() { return f0.getValue(); }
        long x() { return f1.getValue(); }
        long y() { return f2.getValue(); }
        long count() { return f3.getValue(); }
    }

    private final Cluster one = new Cluster();
    /** The id and the coordinates of each, side by side. */
    private transient long[] centroids;

    static DataSet<Row> build(ExecutionEnvironment env, Args args) {
        Generator generator = args.generator();
        DataSet<Pair> points = env.createInput(
                new Generated<>(args.records(), (i, point) -> point.set(generator.x(i), generator.y(i))),
                TypeInformation.of(Pair.class));
        var first = LongStream.range(0, CLUSTERS)
                .mapToObj(id -> new Cluster().set(id, generator.x(id), generator.y(id), 0));
        var loop = env.fromCollection(first.toList()).iterate(K_MEANS_STEPS);
        DataSet<Cluster> next = points.map(new KMeans())
                .withBroadcastSet(loop, "centroids")
                .groupBy(0)
                .reduce(Cluster::merge)
                .setCombineHint(CombineHint.HASH)
                .map(sum -> sum.set(sum.id(), sum.x() / sum.count(), sum.y() / sum.count(), sum.count()));
        var row = new Row();
        return loop.closeWith(next).map(centroid -> row.set(centroid.id(), centroid.x(), centroid.y(), centroid.count()));
    }

    @Override
    public void open(OpenContext context) {
        List<Cluster> given = getRuntimeContext().getBroadcastVariable("centroids");
        centroids = given.stream().flatMapToLong(each -> LongStream.of(each.id(), each.x(), each.y())).toArray();
    }

    @Override
    public Cluster map(Pair point) {
        long x = point.first();
        long y = point.second();
        long least = Long.MAX_VALUE;
        for (int i = 0; i < centroids.length; i += 3) {
            long dx = x - centroids[i + 1];
            long dy = y - centroids[i + 2];
            // The least of two, without a branch that would often be mispredicted.
            long excess = (dx * dx + dy * dy) * CLUSTERS + centroids[i] - least;
            least += excess & (excess >> 63);
        }
        return one.set(least % CLUSTERS, x, y, 1);
    }
}
