package bench;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.client.program.rest.RestClusterClient;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A job manager and some task managers, each in a JVM of its own on the loopback interface. */
final class Standalone implements AutoCloseable {
    private static final String JOB_MANAGER =
            "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint";
    private static final String TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner";
    private static final long PATIENCE_MILLIS = 60_000;

    private final List<Process> processes = new ArrayList<>();

    /** Returns once every task manager has registered. */
    StreamExecutionEnvironment start(Args args, Configuration config, Path scratch) throws Exception {
        int restPort = freePort();
        config.setString("rest.port", Integer.toString(restPort));
        config.setString("jobmanager.rpc.port", Integer.toString(freePort()));
        config.setString("rest.retry.delay", "200ms");
        config.setString("rest.retry.max-attempts", "300");
        config.setString("taskmanager.numberOfTaskSlots", Integer.toString(args.parallelism() / args.processes()));
        // Flink's start scripts would work these out. The heap itself is set as for this JVM.
        config.setString("taskmanager.cpu.cores", "1");
        for (String size : List.of(
                "task.heap.size 3g", "task.off-heap.size 0", "framework.heap.size 128m",
                "framework.off-heap.size 128m", "network.min 256m", "network.max 256m",
                "jvm-metaspace.size 256m", "jvm-overhead.min 256m", "jvm-overhead.max 256m",
                "managed.size " + args.memoryMb() / args.processes() + "m")) {
            config.setString("taskmanager.memory." + size.split(" ")[0], size.split(" ")[1]);
        }
        var lines = config.toMap().entrySet().stream().map(own -> own.getKey() + ": '" + own.getValue() + "'");
        Files.write(scratch.resolve("config.yaml"), lines.toList());

        launch(JOB_MANAGER, scratch);
        for (int i = 0; i < args.processes(); i++) {
            launch(TASK_MANAGER, scratch);
        }
        try (var client = new RestClusterClient<>(config, "standalone")) {
            long deadline = System.currentTimeMillis() + PATIENCE_MILLIS;
            while (client.getClusterOverview().get().getNumTaskManagersConnected() < args.processes()) {
                if (System.currentTimeMillis() > deadline) {
                    throw new IllegalStateException("the task managers have not registered");
                }
                Thread.sleep(200);
            }
        }
        return StreamExecutionEnvironment.createRemoteEnvironment(Settings.LOOPBACK, restPort, config);
    }

    private void launch(String mainClass, Path scratch) throws IOException {
        List<String> command = new ArrayList<>(List.of(ProcessHandle.current().info().command().orElseThrow()));
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), mainClass));
        command.addAll(List.of("--configDir", scratch.toString()));
        var builder = new ProcessBuilder(command).redirectOutput(ProcessBuilder.Redirect.DISCARD);
        processes.add(builder.redirectError(ProcessBuilder.Redirect.INHERIT).start());
    }

    private static int freePort() throws IOException {
        try (var socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        }
    }

    @Override
    public void close() throws InterruptedException {
        for (Process process : processes) {
            process.destroyForcibly().waitFor();
        }
    }
}
