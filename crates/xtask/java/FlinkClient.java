import java.net.Proxy;
import java.net.URI;
import java.util.TreeMap;
import org.apache.flink.api.common.JobID;
import org.apache.flink.client.program.rest.RestClusterClient;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.messages.webmonitor.JobIdsWithStatusOverview;
import org.apache.flink.runtime.rest.messages.ConfigurationInfo;
import org.apache.flink.runtime.rest.messages.DashboardConfiguration;
import org.apache.flink.runtime.rest.messages.JobConfigInfo;
import org.apache.flink.runtime.rest.messages.JobExceptionsInfoWithHistory;
import org.apache.flink.runtime.rest.messages.JobPlanInfo;
import org.apache.flink.runtime.rest.messages.JobVertexAccumulatorsInfo;
import org.apache.flink.runtime.rest.messages.JobVertexBackPressureInfo;
import org.apache.flink.runtime.rest.messages.JobVertexDetailsInfo;
import org.apache.flink.runtime.rest.messages.checkpoints.CheckpointConfigInfo;
import org.apache.flink.runtime.rest.messages.checkpoints.CheckpointingStatistics;
import org.apache.flink.runtime.rest.messages.job.metrics.AggregatedMetricsResponseBody;
import org.apache.flink.runtime.rest.messages.job.metrics.MetricCollectionResponseBody;
import org.apache.flink.runtime.rest.messages.taskmanager.TaskManagersInfo;
import org.apache.flink.runtime.rest.util.RestMapperUtils;

/** Reads a job's descriptions as Flink's tools do, which fails on one of the wrong shape. */
public class FlinkClient {
    private static String address;

    public static void main(String[] args) throws Exception {
        address = args[0];
        var id = JobID.fromHexString(args[1]);
        var config = new Configuration();
        config.setString("rest.address", address.split(":")[0]);
        config.setString("rest.port", address.split(":")[1]);
        String job = "/jobs/" + id;
        try (var client = new RestClusterClient<>(config, "hurtig")) {
            client.getClusterOverview().get();
            var details = client.getJobDetails(id).get();
            System.out.println(details.getName() + " " + client.getJobStatus(id).get());
            for (var own : details.getJobVertexInfos()) {
                System.out.println(own.getName());
                String vertex = job + "/vertices/" + own.getJobVertexID();
                read(vertex, JobVertexDetailsInfo.class);
                read(vertex + "/accumulators", JobVertexAccumulatorsInfo.class);
                read(vertex + "/backpressure", JobVertexBackPressureInfo.class);
                read(vertex + "/watermarks", MetricCollectionResponseBody.class);
                read(vertex + "/subtasks/metrics?get=numRecordsIn", AggregatedMetricsResponseBody.class);
            }
            new TreeMap<>(client.getAccumulators(id).get()).forEach((name, value) ->
                    System.out.println(name + ": " + value.getClass().getSimpleName() + " " + value));
        }
        read("/config", DashboardConfiguration.class);
        read("/jobmanager/config", ConfigurationInfo.class);
        read("/jobs", JobIdsWithStatusOverview.class);
        read("/taskmanagers", TaskManagersInfo.class);
        read(job + "/checkpoints", CheckpointingStatistics.class);
        read(job + "/checkpoints/config", CheckpointConfigInfo.class);
        read(job + "/config", JobConfigInfo.class);
        read(job + "/exceptions", JobExceptionsInfoWithHistory.class);
        read(job + "/metrics?get=numRestarts", MetricCollectionResponseBody.class);
        read(job + "/plan", JobPlanInfo.class);
    }

    private static void read(String path, Class<?> type) throws Exception {
        var url = URI.create("http://" + address + "/v1" + path).toURL();
        try (var body = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
            RestMapperUtils.getFlexibleObjectMapper().readValue(body, type);
        }
    }
}
