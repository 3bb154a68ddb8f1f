package bench;

import static bench.Generator.GOLDEN;

import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.streaming.api.datastream.DataStream;

/** Folds each event into its key's profile. */
public final class Profiles extends RichMapFunction<Event, Row> {
    private final Row row = new Row();
    private transient ValueState<Profile> state;

    static DataStream<Row> build(Inputs inputs) {
        Generator generator = inputs.args().generator();
        return inputs.untimed(inputs.args().records(), (i, out) -> out.collect(generator.event(i, Spec.PROFILE_KEYS)))
                .map(new Profiles());
    }

    @Override
    public void open(OpenContext context) {
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("profile", Profile.class));
    }

    @Override
    public Row map(Event event) throws IOException {
        Profile profile = state.value();
        if (profile == null) {
            profile = new Profile();
        }
        long hash = profile.update(event);
        state.update(profile);
        return row.set(event.key, hash, 0, 0);
    }

    /** Words that do not compress. */
    public static final class Profile extends Wire<Profile> {
        private final long[] words = new long[Spec.PROFILE_WORDS];

        long update(Event event) {
            long hash = event.key * GOLDEN + event.value;
            for (int i = 0; i < words.length; i++) {
                hash = Generator.mix(hash + words[i] + GOLDEN);
                words[i] = hash;
            }
            return hash;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            for (long word : words) {
                out.writeLong(word);
            }
        }

        @Override
        public void read(DataInputView in) throws IOException {
            for (int i = 0; i < words.length; i++) {
                words[i] = in.readLong();
            }
        }

        @Override
        public void copyTo(Profile target) {
            System.arraycopy(words, 0, target.words, 0, words.length);
        }
    }
}
