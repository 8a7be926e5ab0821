import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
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

/** One table for Flink: a CSV file, or its columns in memory, parsed before the clock starts. */
final class FlinkInput {
    static final List<FlinkInput> ALL = new ArrayList<>();

    private static final String WATERMARK = "ts - INTERVAL '4' SECOND";
    private static final int TINY_ROWS = 10;

    private enum Kind {
        BIGINT(DataTypes.BIGINT()),
        INTEGER(DataTypes.INT()),
        TEXT(DataTypes.STRING()),
        TIMESTAMP(DataTypes.TIMESTAMP(3));

        final DataType type;

        Kind(DataType type) {
            this.type = type;
        }
    }

    private final String name;
    private final Path data;
    private final List<DataTypes.Field> fields = new ArrayList<>();
    private final Kind[] kinds;
    private int rows;
    private long[][] numbers;
    private StringData[][] texts;

    FlinkInput(String name, String definition, Path data, boolean inMemory) throws IOException {
        this.name = name;
        this.data = data;
        String[] columns = definition.split(", ");
        kinds = new Kind[columns.length];
        for (int at = 0; at < columns.length; at++) {
            kinds[at] = Kind.valueOf(columns[at].split(" ")[1].toUpperCase());
            fields.add(DataTypes.FIELD(columns[at].split(" ")[0], kinds[at].type));
        }
        if (inMemory) {
            preload();
        } else {
            writeWithoutHeader("whole", Long.MAX_VALUE);
            writeWithoutHeader("tiny", TINY_ROWS);
        }
        ALL.add(this);
    }

    private Path file(String variant) {
        return data.resolve(name + variant + ".csv");
    }

    /** Flink's CSV format cannot skip one. */
    private void writeWithoutHeader(String variant, long count) throws IOException {
        try (Stream<String> lines = Files.lines(file(""))) {
            Files.write(file("." + variant), (Iterable<String>) lines.skip(1).limit(count)::iterator);
        }
    }

    private void preload() throws IOException {
        try (Stream<String> lines = Files.lines(file(""))) {
            rows = (int) lines.count() - 1;
        }
        numbers = new long[kinds.length][];
        texts = new StringData[kinds.length][];
        for (int at = 0; at < kinds.length; at++) {
            numbers[at] = new long[kinds[at] == Kind.TEXT ? 0 : rows];
            texts[at] = new StringData[kinds[at] == Kind.TEXT ? rows : 0];
        }
        Map<String, StringData> seen = new HashMap<>();
        try (BufferedReader in = Files.newBufferedReader(file(""))) {
            in.readLine();
            for (int row = 0; row < rows; row++) {
                String[] cells = in.readLine().split(",");
                for (int at = 0; at < kinds.length; at++) {
                    switch (kinds[at]) {
                        case TEXT -> texts[at][row] = seen.computeIfAbsent(
                            cells[at], text -> StringData.fromBytes(text.getBytes()));
                        case TIMESTAMP -> numbers[at][row] = LocalDateTime
                            .parse(cells[at].replace(' ', 'T')).toInstant(ZoneOffset.UTC).toEpochMilli();
                        default -> numbers[at][row] = Long.parseLong(cells[at]);
                    }
                }
            }
        }
    }

    /** The second column by the first. */
    void copyTo(Map<Long, StringData> labels) {
        for (int row = 0; row < rows; row++) {
            labels.put(numbers[0][row], texts[1][row]);
        }
    }

    /** The old source interface is the one that costs Flink least. */
    private record Source(int input, int rows) implements SourceFunction<RowData> {
        @Override
        public void run(SourceContext<RowData> out) {
            FlinkInput from = ALL.get(input);
            GenericRowData made = new GenericRowData(from.kinds.length);
            for (int row = 0; row < rows; row++) {
                for (int at = 0; at < from.kinds.length; at++) {
                    made.setField(at, switch (from.kinds[at]) {
                        case BIGINT -> Long.valueOf(from.numbers[at][row]);
                        case INTEGER -> Integer.valueOf((int) from.numbers[at][row]);
                        case TEXT -> from.texts[at][row];
                        case TIMESTAMP -> TimestampData.fromEpochMillis(from.numbers[at][row]);
                    });
                }
                out.collect(made);
            }
        }

        @Override
        public void cancel() {}
    }

    void declare(StreamExecutionEnvironment flink, StreamTableEnvironment sql, boolean tiny) {
        DataType row = DataTypes.ROW(fields);
        Schema.Builder schema = Schema.newBuilder().fromRowDataType(row);
        if (fields.stream().anyMatch(field -> field.getName().equals("ts"))) {
            schema.watermark("ts", WATERMARK);
        }
        if (numbers != null) {
            sql.createTemporaryView(name,
                flink.addSource(new Source(ALL.indexOf(this), tiny ? TINY_ROWS : rows),
                    InternalTypeInfo.of((RowType) row.getLogicalType())),
                schema.build());
        } else {
            sql.createTemporaryTable(name, org.apache.flink.table.api.TableDescriptor
                .forConnector("filesystem").schema(schema.build()).format("csv")
                .option("path", file(tiny ? ".tiny" : ".whole").toUri().toString()).build());
        }
    }
}
