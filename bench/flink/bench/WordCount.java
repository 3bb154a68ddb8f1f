package bench;

import bench.KeyedSum.Amount;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/** Counts words. The DataStream API has no combiner, so this operator is one. */
final class WordCount extends AbstractStreamOperator<Amount>
        implements OneInputStreamOperator<String, Amount>, BoundedOneInput {
    private final Map<String, long[]> counts = new HashMap<>();

    static DataStream<Row> build(Inputs inputs) {
        var type = TypeInformation.of(Amount.class);
        var amount = new Amount();
        DataStream<Amount> parts = Settings.BUILT_IN_ONLY
                ? inputs.lines().flatMap(
                        (String line, Collector<Amount> out) -> split(line, word -> out.collect(amount.set(word, 1))),
                        type)
                : inputs.lines().transform("combine", type, new WordCount());
        var row = new Row();
        return parts.keyBy(part -> part.name, Types.STRING)
                .reduce((sum, part) -> part.set(part.name, sum.value + part.value).copy())
                .map(sum -> row.set(sum.name.hashCode(), sum.value, 0, 0));
    }

    private static void split(String line, Consumer<String> each) {
        int start = 0;
        for (int end; (end = line.indexOf(' ', start)) >= 0; start = end + 1) {
            each.accept(line.substring(start, end));
        }
        each.accept(line.substring(start));
    }

    @Override
    public void processElement(StreamRecord<String> line) {
        split(line.getValue(), word -> counts.computeIfAbsent(word, absent -> new long[1])[0]++);
    }

    @Override
    public void endInput() {
        var record = new StreamRecord<>(new Amount());
        counts.forEach((word, count) -> output.collect(record.replace(record.getValue().set(word, count[0]))));
    }
}
