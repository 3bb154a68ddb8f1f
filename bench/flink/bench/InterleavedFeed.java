package bench;

import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.connector.source.SourceOutput;

/** Reads a line from each split file of one source instance in turn, so in ascending order of index. */
final class InterleavedFeed implements FeedSource.Feed<String> {
    private record Split(LineFeed file, ArrayDeque<String> lines) {
        /** Null at the end. */
        String next() throws IOException {
            while (lines.isEmpty()) {
                if (!file.read(lines::add)) {
                    return null;
                }
            }
            return lines.poll();
        }
    }

    private static final int TURNS = 64;

    private final List<Split> splits = new ArrayList<>();
    private long position;

    InterleavedFeed(String folder, int instance, int parallelism) throws IOException {
        for (int split = instance; split < Spec.SPLITS; split += parallelism) {
            splits.add(new Split(new LineFeed(folder, split, Spec.SPLITS), new ArrayDeque<>()));
        }
    }

    @Override
    public boolean emit(SourceOutput<String> output) throws IOException {
        for (int turn = 0; turn < TURNS; turn++) {
            for (Split split : splits) {
                String line = split.next();
                // Lines were dealt out in this order, so the first split to end is the end of all.
                if (line == null) {
                    return false;
                }
                output.collect(line);
                position++;
            }
        }
        return true;
    }

    @Override
    public long position() {
        return position;
    }
}
