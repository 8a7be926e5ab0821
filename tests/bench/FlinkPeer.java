import java.io.IOException;
import java.io.Writer;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.legacy.SinkFunction;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs queries in Flink: FlinkPeer memory|csv JOB DATA_DIRECTORY REPETITIONS RESULT_DIRECTORY.
 *
 * <p>Each line of the job is "table", "set" or "query", a name and a text, with tabs between. A
 * query's first run writes its changes as CSV, and warms the JVM up. The timed runs discard their
 * output. The cost of starting a job, measured on a tiny input, is subtracted from each.
 *
 * <p>A query with partition columns, after another tab, goes to the filesystem sink in every run.
 * The first run's files are in the directory 0 under its name.
 */
public final class FlinkPeer {
    private static final Configuration SETTINGS = new Configuration();
    private static final Map<Long, StringData> SIDE_LABELS = new HashMap<>();
    private static final Map<Long, RowData> DIM_ROWS = new HashMap<>();
    private static final List<Path> COMPILER_THREADS = new ArrayList<>();
    private static Writer answer;

    private FlinkPeer() {}

    /** A look-up in memory, which no stock connector offers. */
    public static final class SideLabel extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData eval(Long id) {
            return SIDE_LABELS.get(id);
        }
    }

    /** The same for a whole row. Flink's regular join would also keep every bid, and be slower. */
    @FunctionHint(output = @DataTypeHint(value = "ROW<name STRING, category INT>", bridgedTo = RowData.class))
    public static final class DimRow extends TableFunction<RowData> {
        private static final long serialVersionUID = 1;

        public void eval(Long id) {
            RowData found = DIM_ROWS.get(id);
            if (found != null) {
                collect(found);
            }
        }
    }

    private static void loadDim(Path file) throws IOException {
        try (var lines = Files.lines(file)) {
            lines.skip(1).map(line -> line.split(",")).forEach(cells -> DIM_ROWS.put(Long.valueOf(cells[0]),
                GenericRowData.of(StringData.fromBytes(cells[1].getBytes()), Integer.valueOf(cells[2]))));
        }
    }

    private record AnswerSink() implements SinkFunction<Row> {
        @Override
        public void invoke(Row row, Context context) throws IOException {
            boolean adds = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
            answer.write(adds ? "1" : "-1");
            for (int at = 0; at < row.getArity(); at++) {
                answer.write("," + (row.getField(at) == null ? "" : row.getField(at)));
            }
            answer.write('\n');
        }
    }

    private static StreamTableEnvironment declare(StreamExecutionEnvironment flink, boolean tiny) {
        StreamTableEnvironment sql = StreamTableEnvironment.create(flink);
        sql.getConfig().addConfiguration(SETTINGS);
        sql.createTemporaryFunction("side_label", SideLabel.class);
        sql.createTemporaryFunction("dim_row", DimRow.class);
        FlinkInput.ALL.forEach(input -> input.declare(flink, sql, tiny));
        sql.executeSql("CREATE TEMPORARY VIEW timed_bid AS SELECT *, PROCTIME() AS arrived FROM bid");
        return sql;
    }

    private static void writeAnswer(String query, Path path) throws Exception {
        var flink = StreamExecutionEnvironment.createLocalEnvironment(1, SETTINGS);
        StreamTableEnvironment sql = declare(flink, false);
        Table result = sql.sqlQuery(query);
        sql.toChangelogStream(result, Schema.newBuilder().build(), ChangelogMode.all())
            .addSink(new AnswerSink());
        try (Writer out = Files.newBufferedWriter(path)) {
            answer = out;
            out.write("weight," + String.join(",", result.getResolvedSchema().getColumnNames()) + "\n");
            flink.execute();
        }
    }

    /** Without the JIT compiler's threads, whose work a long-running job does only once. */
    private static long cpuNanoseconds() throws IOException {
        var system =
            (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        long total = system.getProcessCpuTime();
        for (Path thread : COMPILER_THREADS) {
            total -= Long.parseLong(Files.readString(thread.resolve("schedstat")).split(" ")[0]);
        }
        return total;
    }

    private static void findCompilerThreads() throws IOException {
        try (var threads = Files.newDirectoryStream(Path.of("/proc/self/task"))) {
            for (Path thread : threads) {
                if (Files.readString(thread.resolve("comm")).contains("CompilerThre")) {
                    COMPILER_THREADS.add(thread);
                }
            }
        }
    }

    private static double time(String query, boolean tiny) throws Exception {
        long before = cpuNanoseconds();
        declare(StreamExecutionEnvironment.createLocalEnvironment(1, SETTINGS), tiny)
            .executeSql("CREATE TABLE answer WITH ('connector' = 'blackhole') AS " + query).await();
        return (cpuNanoseconds() - before) / 1e9;
    }

    private static double timeFiles(String query, String[] partitionBy, Path directory, boolean tiny)
            throws Exception {
        long before = cpuNanoseconds();
        declare(StreamExecutionEnvironment.createLocalEnvironment(1, SETTINGS), tiny).sqlQuery(query)
            .executeInsert(TableDescriptor.forConnector("filesystem").format("csv")
                .option("path", directory.toUri().toString()).partitionedBy(partitionBy).build())
            .await();
        return (cpuNanoseconds() - before) / 1e9;
    }

    private static List<Double> measureFiles(String query, String[] partitionBy, int repetitions,
            Path results) throws Exception {
        timeFiles(query, partitionBy, results.resolve("0"), false);
        List<Double> seconds = new ArrayList<>();
        for (int run = 1; run <= repetitions; run++) {
            double whole = timeFiles(query, partitionBy, results.resolve("" + run), false);
            seconds.add(whole - timeFiles(query, partitionBy, results.resolve("tiny" + run), true));
        }
        return seconds;
    }

    private static List<Double> measure(String query, int repetitions, Path result) throws Exception {
        writeAnswer(query, result);
        List<Double> seconds = new ArrayList<>();
        while (seconds.size() < repetitions) {
            double whole = time(query, false);
            seconds.add(whole - time(query, true));
        }
        return seconds;
    }

    private static void report(String[] words, int repetitions, Path results) throws Exception {
        System.gc();
        String name = words[1];
        List<Double> seconds = words.length > 3
            ? measureFiles(words[2], words[3].split(", "), repetitions, results.resolve(name))
            : measure(words[2], repetitions, results.resolve(name + ".csv"));
        System.out.println("{\"name\": \"" + name + "\", \"cpu_seconds\": " + seconds + "}");
    }

    public static void main(String[] args) throws Exception {
        findCompilerThreads();
        for (String key : List.of("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address",
                "rest.bind-address", "taskmanager.host", "taskmanager.bind-host")) {
            SETTINGS.setString(key, "127.0.0.1");
        }
        SETTINGS.setString("rest.bind-port", "0");
        SETTINGS.setString("pipeline.object-reuse", "true");
        SETTINGS.setString("state.backend.type", "hashmap");
        SETTINGS.setString("taskmanager.memory.managed.size", "512m");

        for (String line : Files.readAllLines(Path.of(args[1]))) {
            String[] words = line.split("\t");
            switch (words[0]) {
                case "set" -> SETTINGS.setString(words[1], words[2]);
                case "query" -> report(words, Integer.parseInt(args[3]), Path.of(args[4]));
                default -> {
                    var input = new FlinkInput(words[1], words[2], Path.of(args[2]), args[0].equals("memory"));
                    if (words[1].equals("side")) {
                        input.copyTo(SIDE_LABELS);
                    } else if (words[1].equals("dim")) {
                        loadDim(Path.of(args[2], "dim.csv"));
                    }
                }
            }
        }
        System.exit(0);
    }
}
