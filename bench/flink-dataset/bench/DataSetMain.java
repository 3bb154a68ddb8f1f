package bench;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.flink.api.common.io.OutputFormat;
import org.apache.flink.api.java.DataSet;
import org.apache.flink.api.java.ExecutionEnvironment;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.util.FileUtils;

/** Runs one iterative workload on the DataSet API, inside this JVM, and prints the result line. */
public final class DataSetMain {
    private static final AtomicReference<Total> TOTAL = new AtomicReference<>(Total.NONE);

    public static void main(String[] words) throws Exception {
        Args args = Args.parse(words);
        Path scratch = Files.createTempDirectory("flink-bench");
        try {
            Configuration config = Settings.of(args, scratch);
            // Enough that nothing spills. Sorters and hash tables take their share when they start.
            config.setString("taskmanager.memory.managed.size", "2g");
            config.setString("taskmanager.memory.network.min", "256m");
            config.setString("taskmanager.memory.network.max", "256m");
            var env = ExecutionEnvironment.createLocalEnvironment(config);
            env.setParallelism(args.parallelism());
            env.getConfig().enableObjectReuse();
            env.getConfig().disableGenericTypes();
            workload(env, args).output(new Sink());
            env.execute(args.workload());
            TOTAL.get().print(args);
        } finally {
            FileUtils.deleteDirectoryQuietly(scratch.toFile());
        }
        System.exit(0);
    }

    private static DataSet<Row> workload(ExecutionEnvironment env, Args args) {
        return switch (args.workload()) {
            case "k-means" -> KMeans.build(env, args);
            case "page-rank" -> Graphs.pageRank(env, args);
            case "connected-components" -> Graphs.connectedComponents(env, args);
            default -> throw new IllegalArgumentException("unknown workload " + args.workload());
        };
    }

    private static final class Sink implements OutputFormat<Row> {
        private long outputs;
        private long checksum;

        @Override
        public void writeRecord(Row row) {
            outputs++;
            checksum += Total.hash(row);
        }

        @Override
        public void close() {
            TOTAL.accumulateAndGet(Total.untilNow(outputs, checksum), Total::add);
        }

        @Override public void configure(Configuration parameters) {}
        @Override public void open(InitializationContext context) {}
    }

    private DataSetMain() {}
}
