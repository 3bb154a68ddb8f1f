import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;

/**
 * Formats a broker's storage, runs it and administers it, all in one JVM, since each takes seconds
 * to start. A request is a line of words with tabs between them. The answer is "ok" and a value, or
 * an error.
 */
public final class Broker {
    public static void main(String[] args) {
        try {
            start(args[2], args[3]);
            serve(args[0], Integer.parseInt(args[1]));
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private static void start(String user, String password) throws Exception {
        String login = "=[name=" + user + ",password=" + password + "]";
        String[] format = {
            "format", "--ignore-formatted", "--config", "server.properties",
            "--cluster-id", "aHVydGlnLXRlc3Qta2Fma2",
            "--add-scram", "SCRAM-SHA-256" + login, "--add-scram", "SCRAM-SHA-512" + login
        };
        StorageTool.execute(format, System.out);
        var config = KafkaConfig.fromProps(Utils.loadProps("server.properties"), false);
        new KafkaRaftServer(config, Time.SYSTEM).startup();
    }

    private static void serve(String broker, int port) throws Exception {
        var admin = Admin.create(Map.of("bootstrap.servers", broker, "retry.backoff.ms", "20"));
        var listener = new ServerSocket(port, 64, InetAddress.getLoopbackAddress());
        while (true) {
            Socket socket = listener.accept();
            new Thread(() -> answer(admin, socket)).start();
        }
    }

    private static void answer(Admin admin, Socket socket) {
        try (socket) {
            var reader = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
            String answer;
            try {
                answer = "ok" + perform(admin, reader.readLine().split("\t", -1));
            } catch (Exception error) {
                answer = error.toString();
            }
            socket.getOutputStream().write(answer.getBytes(UTF_8));
        } catch (Exception error) {
            error.printStackTrace();
        }
    }

    private static String perform(Admin admin, String[] words) throws Exception {
        switch (words[0]) {
            case "ready" -> admin.describeCluster().nodes().get();
            case "create-topic" -> {
                var settings = new HashMap<String, String>();
                for (int i = 3; i < words.length; i += 2) {
                    settings.put(words[i], words[i + 1]);
                }
                var topic = new NewTopic(words[1], Integer.parseInt(words[2]), (short) 1);
                admin.createTopics(List.of(topic.configs(settings))).all().get();
                awaitLeaders(admin, words[1], topic.numPartitions());
            }
            case "grow-topic" -> {
                var total = NewPartitions.increaseTo(Integer.parseInt(words[2]));
                admin.createPartitions(Map.of(words[1], total)).all().get();
                awaitLeaders(admin, words[1], total.totalCount());
            }
            case "delete-topic" -> {
                admin.deleteTopics(List.of(words[1])).all().get();
                while (admin.listTopics().names().get().contains(words[1])) {
                    Thread.sleep(20);
                }
            }
            case "delete-records" -> {
                var partition = new TopicPartition(words[1], Integer.parseInt(words[2]));
                var before = RecordsToDelete.beforeOffset(Long.parseLong(words[3]));
                admin.deleteRecords(Map.of(partition, before)).all().get();
            }
            case "delete-groups" -> {
                var groups = admin.listGroups().all().get().stream().map(group -> group.groupId());
                var chosen = groups.filter(name -> name.startsWith(words[1])).toList();
                admin.deleteConsumerGroups(chosen).all().get();
            }
            case "committed" -> {
                var offsets = admin.listConsumerGroupOffsets(words[1]);
                var partition = new TopicPartition(words[2], Integer.parseInt(words[3]));
                var offset = offsets.partitionsToOffsetAndMetadata().get().get(partition);
                return offset == null ? "" : Long.toString(offset.offset());
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    /** The controller answers before the broker has heard of new partitions. */
    private static void awaitLeaders(Admin admin, String topic, int count) throws Exception {
        var ends = new HashMap<TopicPartition, OffsetSpec>();
        for (int partition = 0; partition < count; partition++) {
            ends.put(new TopicPartition(topic, partition), OffsetSpec.latest());
        }
        while (true) {
            try {
                admin.listOffsets(ends).all().get();
                return;
            } catch (ExecutionException error) {
                if (!(error.getCause() instanceof RetriableException)) {
                    throw error;
                }
                Thread.sleep(20);
            }
        }
    }
}
