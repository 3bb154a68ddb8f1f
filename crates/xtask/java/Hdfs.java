import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Runs a name node and a data node. Creates the file "ready" once they serve. */
public final class Hdfs {
    public static void main(String[] args) {
        try {
            start(args[0], args[1]);
            Files.createFile(Path.of("ready"));
            Thread.currentThread().join();
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private static void start(String nameAddress, String dataAddress) throws Exception {
        DefaultMetricsSystem.setMiniClusterMode(true);
        var settings = new HdfsConfiguration();
        settings.set("fs.defaultFS", "hdfs://" + nameAddress);
        settings.set("hadoop.tmp.dir", new File("data").getAbsolutePath());
        settings.set("dfs.datanode.address", dataAddress);
        settings.set("dfs.datanode.hostname", "127.0.0.1");
        settings.set("dfs.datanode.ipc.address", "127.0.0.1:0");
        settings.set("dfs.datanode.http.address", "127.0.0.1:0");
        settings.set("dfs.namenode.http-address", "127.0.0.1:0");
        settings.set("dfs.replication", "1");
        settings.set("dfs.heartbeat.interval", "1");
        settings.set("dfs.namenode.safemode.extension", "0");
        settings.set("dfs.namenode.fs-limits.min-block-size", "0");
        if (!new File("data").exists()) {
            NameNode.format(settings);
        }
        var names = NameNode.createNameNode(new String[0], settings);
        var data = DataNode.createDataNode(new String[0], settings);
        while (!data.isDatanodeFullyStarted()
                || names.isInSafeMode()
                || names.getNamesystem().getCapacityRemaining() == 0) {
            Thread.sleep(20);
        }
    }
}
