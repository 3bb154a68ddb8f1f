package bench;

import static bench.Spec.*;
import static org.apache.flink.api.common.operators.base.JoinOperatorBase.JoinHint.REPARTITION_HASH_SECOND;

import java.util.Arrays;
import org.apache.flink.api.common.aggregators.ConvergenceCriterion;
import org.apache.flink.api.common.aggregators.LongSumAggregator;
import org.apache.flink.api.common.functions.FlatJoinFunction;
import org.apache.flink.api.common.functions.GroupReduceFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichJoinFunction;
import org.apache.flink.api.common.operators.base.ReduceOperatorBase.CombineHint;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.DataSet;
import org.apache.flink.api.java.ExecutionEnvironment;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.types.LongValue;
import org.apache.flink.util.Collector;

/** The workloads on a graph. Its lists of neighbours are hashed once, and kept for all supersteps. */
final class Graphs {
    public static final class Links extends Tuple2<LongValue, long[]> {}

    private static final String CHANGE = "change";

    static DataSet<Row> pageRank(ExecutionEnvironment env, Args args) {
        DataSet<Links> links = links(edges(env, args));
        var pair = new Pair();
        var loop = links.map(own -> pair.set(own.f0.getValue(), FIRST_RANK))
                .withForwardedFields("f0")
                .iterate(STEP_LIMIT);
        long tolerance = Generator.vertices(args.records()) * RANK_TOLERANCE;
        ConvergenceCriterion<LongValue> hasConverged = (step, change) -> change.getValue() < tolerance;
        loop.registerAggregationConvergenceCriterion(CHANGE, new LongSumAggregator(), hasConverged);
        FlatJoinFunction<Pair, Links, Pair> spread = (rank, own, out) -> {
            long share = rank.second() / own.f1.length;
            for (long target : own.f1) {
                out.collect(pair.set(target, share));
            }
            // The share of nothing keeps a vertex that no edge leads to.
            out.collect(pair.set(rank.first(), 0));
        };
        DataSet<Pair> next = loop.join(links, REPARTITION_HASH_SECOND).where(0).equalTo(0)
                .with(spread).returns(Pair.class)
                .groupBy(0)
                .reduce((sum, share) -> sum.set(sum.first(), sum.second() + share.second()))
                .setCombineHint(CombineHint.HASH)
                .withForwardedFields("f0")
                .join(loop, REPARTITION_HASH_SECOND).where(0).equalTo(0)
                .with(new Damp())
                .withForwardedFieldsFirst("f0");
        return rows(loop.closeWith(next));
    }

    static DataSet<Row> connectedComponents(ExecutionEnvironment env, Args args) {
        var pair = new Pair();
        DataSet<Links> links = links(edges(env, args)
                .flatMap((Pair edge, Collector<Pair> out) -> {
                    out.collect(pair.set(edge.first(), edge.second()));
                    out.collect(pair.set(edge.second(), edge.first()));
                })
                .returns(Pair.class));
        DataSet<Pair> alone = links.map(own -> pair.set(own.f0.getValue(), own.f0.getValue()))
                .withForwardedFields("f0");
        var loop = alone.iterateDelta(alone, STEP_LIMIT, 0);
        FlatJoinFunction<Pair, Links, Pair> offer = (changed, own, out) -> {
            for (long neighbour : own.f1) {
                out.collect(pair.set(neighbour, changed.second()));
            }
        };
        FlatJoinFunction<Pair, Pair, Pair> improve = (least, known, out) -> {
            if (least.second() < known.second()) {
                out.collect(least);
            }
        };
        DataSet<Pair> changes = loop.getWorkset().join(links, REPARTITION_HASH_SECOND).where(0).equalTo(0)
                .with(offer).returns(Pair.class)
                .groupBy(0)
                .reduce((least, other) -> least.set(least.first(), Math.min(least.second(), other.second())))
                .setCombineHint(CombineHint.HASH)
                .withForwardedFields("f0")
                .join(loop.getSolutionSet()).where(0).equalTo(0)
                .with(improve).returns(Pair.class)
                .withForwardedFieldsFirst("*");
        return rows(loop.closeWith(changes, changes));
    }

    private static DataSet<Pair> edges(ExecutionEnvironment env, Args args) {
        Generator generator = args.generator();
        long vertices = Generator.vertices(args.records());
        Generated.Filler<Pair> filler = (i, edge) -> {
            long from = generator.from(i, vertices);
            edge.set(Generator.label(from), Generator.label(generator.to(i, from, vertices)));
        };
        return env.createInput(new Generated<>(args.records(), filler), TypeInformation.of(Pair.class));
    }

    private static DataSet<Links> links(DataSet<Pair> edges) {
        return edges.groupBy(0).reduceGroup(new Gather()).withForwardedFields("f0");
    }

    private static DataSet<Row> rows(DataSet<Pair> pairs) {
        var row = new Row();
        return pairs.map(pair -> row.set(pair.first(), pair.second(), 0, 0));
    }

    private static final class Gather implements GroupReduceFunction<Pair, Links> {
        private final Links links = new Links();
        private final LongValue vertex = new LongValue();
        private long[] targets = new long[16];

        @Override
        public void reduce(Iterable<Pair> edges, Collector<Links> out) {
            int count = 0;
            for (Pair edge : edges) {
                if (count == targets.length) {
                    targets = Arrays.copyOf(targets, 2 * count);
                }
                vertex.setValue(edge.first());
                targets[count++] = edge.second();
            }
            links.setFields(vertex, Arrays.copyOf(targets, count));
            out.collect(links);
        }
    }

    private static final class Damp extends RichJoinFunction<Pair, Pair, Pair> {
        private transient LongSumAggregator change;

        @Override
        public void open(OpenContext context) {
            change = getIterationRuntimeContext().getIterationAggregator(CHANGE);
        }

        @Override
        public Pair join(Pair received, Pair before) {
            long rank = (15 * FIRST_RANK + 85 * received.second()) / 100;
            change.aggregate(Math.abs(rank - before.second()));
            return received.set(received.first(), rank);
        }
    }

    private Graphs() {}
}
