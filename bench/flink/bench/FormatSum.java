package bench;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.StreamFormat;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.formats.csv.CsvReaderFormat;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.CsvSchema;
import org.apache.flink.streaming.api.datastream.DataStream;

/** The running sums of {@link KeyedSum}, from CSV and from JSON Lines, with Flink's own file source. */
final class FormatSum {
    public static final class Sale {
        public String name;
        public long amount;
    }

    static DataStream<Row> csv(Inputs inputs) {
        var format = CsvReaderFormat.forSchema(CsvSchema.emptySchema().withHeader(), TypeInformation.of(Sale.class));
        return KeyedSum.of(read(inputs, format).map(new ToAmount<Sale>() {
            @Override
            public KeyedSum.Amount map(Sale sale) {
                return convert(sale);
            }
        }), inputs);
    }

    static DataStream<Row> json(Inputs inputs) {
        return KeyedSum.of(read(inputs, new TextLineInputFormat()).map(new ToAmount<String>() {
            @Override
            public KeyedSum.Amount map(String line) throws Exception {
                return convert(json.readValue(line));
            }
        }), inputs);
    }

    private static <T> DataStream<T> read(Inputs inputs, StreamFormat<T> format) {
        var source = FileSource.forRecordStreamFormat(format, new Path(inputs.args().input())).build();
        return inputs.env().fromSource(source, WatermarkStrategy.noWatermarks(), "files");
    }

    private abstract static class ToAmount<T> extends RichMapFunction<T, KeyedSum.Amount> {
        transient ObjectReader json;
        private transient KeyedSum.Amount amount;

        @Override
        public void open(OpenContext context) {
            json = new ObjectMapper().readerFor(Sale.class);
        }

        KeyedSum.Amount convert(Sale sale) {
            if (amount == null) {
                Total.startClock();
                amount = new KeyedSum.Amount();
            }
            amount.name = sale.name;
            amount.value = sale.amount;
            return amount;
        }
    }

    private FormatSum() {}
}
