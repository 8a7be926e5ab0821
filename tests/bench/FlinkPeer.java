import java.io.BufferedReader;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;

/**
 * Runs one query in Flink: FlinkPeer memory|csv DATA_DIRECTORY QUERY REPETITIONS RESULT_DIRECTORY.
 *
 * <p>The first run writes the result as CSV, and warms the JVM up. The timed runs discard their
 * output. The cost of starting a job, measured on a tiny input, is subtracted from each.
 */
public final class FlinkPeer {
    private static final DataType BID = DataTypes.ROW(
        DataTypes.FIELD("auction", DataTypes.BIGINT()),
        DataTypes.FIELD("bidder", DataTypes.BIGINT()),
        DataTypes.FIELD("price", DataTypes.BIGINT()),
        DataTypes.FIELD("channel", DataTypes.STRING()),
        DataTypes.FIELD("ts", DataTypes.TIMESTAMP(3)));
    private static final DataType DIM = DataTypes.ROW(
        DataTypes.FIELD("id", DataTypes.BIGINT()),
        DataTypes.FIELD("name", DataTypes.STRING()),
        DataTypes.FIELD("category", DataTypes.INT()));
    private static final String WATERMARK = "ts - INTERVAL '4' SECOND";
    private static final int TINY_ROWS = 10;

    /* Parsed before the clock starts. Bids are in primitive arrays, which the collector skips. */
    private static long[] bids;
    private static byte[] bidChannels;
    private static final List<StringData> CHANNELS = new ArrayList<>();
    private static final List<RowData> DIMS = new ArrayList<>();

    private FlinkPeer() {}

    private record BidSource(int rows) implements SourceFunction<RowData> {
        @Override
        public void run(SourceContext<RowData> out) {
            GenericRowData row = new GenericRowData(5);
            for (int at = 0; at < rows; at++) {
                row.setField(0, bids[4 * at]);
                row.setField(1, bids[4 * at + 1]);
                row.setField(2, bids[4 * at + 2]);
                row.setField(3, CHANNELS.get(bidChannels[at]));
                row.setField(4, TimestampData.fromEpochMillis(bids[4 * at + 3]));
                out.collect(row);
            }
        }

        @Override
        public void cancel() {}
    }

    private record DimSource(int rows) implements SourceFunction<RowData> {
        @Override
        public void run(SourceContext<RowData> out) {
            DIMS.subList(0, rows).forEach(out::collect);
        }

        @Override
        public void cancel() {}
    }

    private static void preload(Path data) throws IOException {
        int rows;
        try (var lines = Files.lines(data.resolve("bid.headless.csv"))) {
            rows = (int) lines.count();
        }
        bids = new long[4 * rows];
        bidChannels = new byte[rows];
        try (BufferedReader in = Files.newBufferedReader(data.resolve("bid.headless.csv"))) {
            for (int at = 0; at < rows; at++) {
                String[] cells = in.readLine().split(",");
                StringData channel = StringData.fromBytes(cells[3].getBytes());
                if (!CHANNELS.contains(channel)) {
                    CHANNELS.add(channel);
                }
                bidChannels[at] = (byte) CHANNELS.indexOf(channel);
                for (int cell = 0; cell < 3; cell++) {
                    bids[4 * at + cell] = Long.parseLong(cells[cell]);
                }
                bids[4 * at + 3] = LocalDateTime.parse(cells[4].replace(' ', 'T'))
                    .toInstant(ZoneOffset.UTC).toEpochMilli();
            }
        }
        for (String line : Files.readAllLines(data.resolve("dim.headless.csv"))) {
            String[] cells = line.split(",");
            DIMS.add(GenericRowData.of(Long.parseLong(cells[0]),
                StringData.fromBytes(cells[1].getBytes()), Integer.parseInt(cells[2])));
        }
    }

    private static StreamExecutionEnvironment environment() {
        Configuration settings = new Configuration();
        for (String key : List.of("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address",
                "rest.bind-address", "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(key, "127.0.0.1");
        }
        settings.setString("rest.bind-port", "0");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("state.backend.type", "hashmap");
        return StreamExecutionEnvironment.createLocalEnvironment(1, settings);
    }

    private static InternalTypeInfo<RowData> typeOf(DataType row) {
        return InternalTypeInfo.of((RowType) row.getLogicalType());
    }

    private static String file(Path path) {
        return " WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '"
            + path.toUri().toString().replace("'", "''") + "')";
    }

    /** The old source interface is the one that costs Flink least. */
    private static void declareInputs(StreamExecutionEnvironment flink, StreamTableEnvironment sql,
            Path data, boolean tiny) {
        if (bids != null) {
            sql.createTemporaryView("bid",
                flink.addSource(new BidSource(tiny ? TINY_ROWS : bidChannels.length), typeOf(BID)),
                Schema.newBuilder().watermark("ts", WATERMARK).build());
            sql.createTemporaryView("dim",
                flink.addSource(new DimSource(tiny ? TINY_ROWS : DIMS.size()), typeOf(DIM)));
            return;
        }
        String suffix = tiny ? ".tiny.csv" : ".headless.csv";
        sql.executeSql("CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, "
            + "channel STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS " + WATERMARK + ")"
            + file(data.resolve("bid" + suffix)));
        sql.executeSql("CREATE TABLE dim (id BIGINT, name STRING, category INT)"
            + file(data.resolve("dim" + suffix)));
    }

    /** The process's CPU seconds for one job. */
    private static double run(Path data, boolean tiny, String query, String sink) throws Exception {
        var system =
            (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        System.gc();
        long before = system.getProcessCpuTime();
        StreamExecutionEnvironment flink = environment();
        StreamTableEnvironment sql = StreamTableEnvironment.create(flink);
        declareInputs(flink, sql, data, tiny);
        sql.executeSql("CREATE TABLE answer" + sink + " AS " + query).await();
        return (system.getProcessCpuTime() - before) / 1e9;
    }

    public static void main(String[] args) throws Exception {
        Path data = Path.of(args[1]);
        String query = args[2];
        String discard = " WITH ('connector' = 'blackhole')";
        if (args[0].equals("memory")) {
            preload(data);
        }
        run(data, false, query, file(Path.of(args[4])));
        run(data, false, query, discard);
        List<Double> seconds = new ArrayList<>();
        for (int left = Integer.parseInt(args[3]); left > 0; left--) {
            double whole = run(data, false, query, discard);
            seconds.add(whole - run(data, true, query, discard));
        }
        System.out.println("{\"cpu_seconds\": " + seconds + "}");
        System.exit(0);
    }
}
