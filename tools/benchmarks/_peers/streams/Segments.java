import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;
import org.msgpack.core.MessagePack;

/**
 * Segment page views, or profiles, to memberships, exactly once: BOOTSTRAP GROUP INPUT OUTPUT FOLDER THREADS.
 *
 * <p>It counts by each record's key, so it needs no repartitioning, and it merges no ids.
 * An input topic whose name ends in "profiles" holds profiles in msgpack.
 */
public class Segments extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    private static final int TOPICS = 17, RING = 16;
    // A reader's state: counts, the hashes of their latest event ids, and what was last published.
    private static final int IDS = 2 * TOPICS, NEXT = IDS + 4 * RING, SIZE = NEXT + 1 + 6;
    private static final JsonFactory JSON = new JsonFactory();
    private static double[][] centres;
    private static boolean ofProfiles;

    private KeyValueStore<byte[], byte[]> readers;
    private String type, messageId, url;

    public static void main(String[] args) throws IOException {
        centres = Files.readAllLines(Path.of(args[4], "centres.txt")).stream()
                .map(line -> Arrays.stream(line.split(" ")).mapToDouble(Double::parseDouble).toArray())
                .toArray(double[][]::new);
        ofProfiles = args[2].endsWith("profiles");
        var config = new Properties();
        config.put("bootstrap.servers", args[0]);
        config.put("application.id", args[1]);
        config.put("state.dir", Path.of(args[4], args[1]).toString());
        config.put("num.stream.threads", args[5]);
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("commit.interval.ms", "200");
        config.put("statestore.cache.max.bytes", 64L << 20);
        config.put("default.key.serde", Serdes.ByteArraySerde.class);
        config.put("default.value.serde", Serdes.ByteArraySerde.class);
        config.put("producer.compression.type", "lz4");
        config.put("producer.batch.size", 256 << 10);
        config.put("consumer.max.poll.records", 5000);
        var bytes = Serdes.ByteArray();
        var store = Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("readers"), bytes, bytes);
        var topology = new Topology()
                .addSource("views", args[2])
                .addProcessor("count", Segments::new, "views")
                .addStateStore(store.withCachingEnabled(), "count")
                .addSink("memberships", args[3], "count");
        new KafkaStreams(topology, config).start();
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        super.init(context);
        readers = context.getStateStore("readers");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        if (ofProfiles) keep(record);
        else count(record);
    }

    /** A user's state is the time of their profile, its levels, and what was last published. */
    private void keep(Record<byte[], byte[]> record) {
        long ts = record.timestamp();
        var levels = new int[TOPICS];
        try (var message = MessagePack.newDefaultUnpacker(record.value())) {
            for (int fields = message.unpackMapHeader(); fields > 0; fields--) {
                switch (message.unpackString()) {
                    case "ts" -> ts = message.unpackLong();
                    case "levels" -> {
                        int count = message.unpackArrayHeader();
                        for (int t = 0; t < count; t++) levels[t] = message.unpackInt();
                    }
                    default -> message.skipValue();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        byte[] stored = readers.get(record.key());
        var user = ByteBuffer.wrap(stored == null ? new byte[8 + TOPICS + 6] : stored.clone());
        if (ts < user.getLong(0)) return;
        user.putLong(0, ts);
        for (int t = 0; t < TOPICS; t++) user.put(8 + t, (byte) levels[t]);
        publishIfChanged(record, levels, user);
        readers.put(record.key(), user.array());
    }

    private void count(Record<byte[], byte[]> record) {
        parse(record.value());
        if (!"page".equals(type) || url == null || messageId == null) return;
        byte[] stored = readers.get(record.key());
        var reader = ByteBuffer.wrap(stored == null ? new byte[SIZE] : stored.clone());
        int hash = messageId.hashCode(), next = reader.get(NEXT);
        for (int i = 0; i < RING; i++) if (reader.getInt(IDS + 4 * i) == hash) return;
        reader.putInt(IDS + 4 * next, hash).put(NEXT, (byte) ((next + 1) % RING));
        int start = url.indexOf('/', "https://".length()) + "/x".length();
        int topic = Integer.parseInt(url, start, url.indexOf('/', start), 10);
        reader.putShort(2 * topic, (short) (reader.getShort(2 * topic) + 1));
        var levels = new int[TOPICS];
        for (int t = 0; t < TOPICS; t++) {
            levels[t] = Math.min(32 - Integer.numberOfLeadingZeros(reader.getShort(2 * t)), 4);
        }
        publishIfChanged(record, levels, reader);
        readers.put(record.key(), reader.array());
    }

    private void parse(byte[] value) {
        type = messageId = url = null;
        try (JsonParser parser = JSON.createParser(value)) {
            for (JsonToken token; (token = parser.nextToken()) != null; ) {
                if (token != JsonToken.VALUE_STRING) continue;
                switch (parser.currentName()) {
                    case "type" -> type = parser.getText();
                    case "messageId" -> messageId = parser.getText();
                    case "url" -> url = parser.getText();
                    default -> {}
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private void publishIfChanged(Record<byte[], byte[]> record, int[] levels, ByteBuffer reader) {
        int first = 0, second = 0, sent = reader.capacity() - 6;
        double nearest = Double.MAX_VALUE, runnerUp = Double.MAX_VALUE;
        for (int k = 0; k < centres.length; k++) {
            double distance = 0;
            for (int t = 0; t < TOPICS; t++) {
                distance += (levels[t] - centres[k][t]) * (levels[t] - centres[k][t]);
            }
            if (distance < nearest) {
                second = first;
                runnerUp = nearest;
                first = k + 1;
                nearest = distance;
            } else if (distance < runnerUp) {
                second = k + 1;
                runnerUp = distance;
            }
        }
        int percent = (int) Math.round(100 * runnerUp / (nearest + runnerUp));
        boolean same = reader.getShort(sent) == first && reader.getShort(sent + 2) == second;
        if (same && Math.abs(reader.getShort(sent + 4) - percent) <= 2) return;
        reader.putShort(sent, (short) first).putShort(sent + 2, (short) second);
        reader.putShort(sent + 4, (short) percent);
        String text = "{\"segments\":[{\"id\":" + first + ",\"percent\":" + percent + "},{\"id\":"
                + second + ",\"percent\":" + (100 - percent) + "}]}";
        context().forward(record.withValue(text.getBytes(StandardCharsets.UTF_8)));
    }
}
