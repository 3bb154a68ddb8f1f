package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.FileUtils;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Kafka to Kafka, exactly once. Takes the parallelism, the broker, two topics and the interval. */
public final class KafkaCopy {
    public static final class Order {
        public long id;
        public String customer;
        public String item;
        public long count;
        public long price;
        public long time;
    }

    public record Total(long id, String item, long total, long time) {}

    private static final ObjectReader READER = new ObjectMapper().readerFor(Order.class);
    private static final ObjectWriter WRITER = new ObjectMapper().writerFor(Total.class);

    public static void main(String[] words) throws Exception {
        Args args = Args.parse(new String[] {"kafka-copy", "--parallelism", words[0], "--checkpoint-ms", words[4]});
        Path scratch = Files.createTempDirectory("flink-bench");
        try {
            var config = Settings.of(args, scratch);
            // Nothing is shuffled, so network buffers would only add to the memory.
            config.setString("taskmanager.memory.segment-size", "32kb");
            config.setString("taskmanager.memory.network.min", "1mb");
            config.setString("taskmanager.memory.network.max", "1mb");
            var env = StreamExecutionEnvironment.createLocalEnvironment(config);
            env.fromSource(source(words[1], words[2]), WatermarkStrategy.noWatermarks(), "orders")
                    .sinkTo(sink(words[1], words[3]));
            env.execute(args.workload());
        } finally {
            FileUtils.deleteDirectoryQuietly(scratch.toFile());
        }
        System.exit(0);
    }

    private static KafkaSource<Order> source(String broker, String topic) {
        return KafkaSource.<Order>builder()
                .setBootstrapServers(broker)
                .setTopics(topic)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setProperty("isolation.level", "read_committed")
                .setProperty("max.poll.records", "10000")
                .setProperty("receive.buffer.bytes", "-1")
                .setProperty("register.consumer.metrics", "false")
                .setProperty("enable.metrics.push", "false")
                .setValueOnlyDeserializer(new AbstractDeserializationSchema<Order>() {
                    @Override
                    public Order deserialize(byte[] json) throws IOException {
                        return READER.readValue(json);
                    }
                })
                .build();
    }

    private static KafkaSink<Order> sink(String broker, String topic) {
        KafkaRecordSerializationSchema<Order> totals = (order, context, timestamp) -> {
            var total = new Total(order.id, order.item, order.count * order.price, order.time);
            try {
                return new ProducerRecord<>(topic, order.customer.getBytes(UTF_8), WRITER.writeValueAsBytes(total));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        };
        return KafkaSink.<Order>builder()
                .setBootstrapServers(broker)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(topic)
                .setProperty("transaction.timeout.ms", "600000")
                .setProperty("batch.size", "262144")
                .setProperty("linger.ms", "50")
                .setProperty("buffer.memory", "8388608")
                .setProperty("send.buffer.bytes", "-1")
                .setProperty("register.producer.metrics", "false")
                .setProperty("enable.metrics.push", "false")
                .setRecordSerializer(totals)
                .build();
    }

    private KafkaCopy() {}
}
