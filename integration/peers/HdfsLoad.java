import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** The loads of `verbline bench meta`, `bench io` and the example `reads` on HDFS, each after a round that warms the JVM. */
public class HdfsLoad {
    interface Operation {
        void run(int number) throws Exception;
    }

    static FileSystem fs;

    public static void main(String[] words) throws Exception {
        fs = FileSystem.get(new Configuration());
        Path top = new Path("/load-" + System.nanoTime());
        if (words[0].equals("first-write")) {
            write(top, 1);
            return;
        }
        String figures = "";
        for (int round = 0; round < 2; round++) {
            fs.mkdirs(top);
            figures = words[0].equals("meta") ? meta(top, Integer.parseInt(words[1]), Integer.parseInt(words[2]))
                    : io(top, Integer.parseInt(words[1]) / (round == 0 ? 4 : 1));
            fs.delete(top, true);
        }
        System.out.println(figures);
    }

    static String meta(Path top, int callers, int files) throws Exception {
        double before = namenodeSeconds();
        double creates = perSecond(callers, files, number -> fs.create(new Path(top, "f" + number), false).close());
        double between = namenodeSeconds();
        double statuses = perSecond(callers, 10 * files, number -> fs.getFileStatus(new Path(top, "f" + number % files)));
        double after = namenodeSeconds();
        return "{\"creates_per_s\": " + creates + ", \"statuses_per_s\": " + statuses
                + ", \"create_cost_us\": " + 1e6 * (between - before) / files
                + ", \"status_cost_us\": " + 1e5 * (after - between) / files + "}";
    }

    /** The processor time of the process NAMENODE_PID so far. */
    static double namenodeSeconds() {
        ProcessHandle namenode = ProcessHandle.of(Long.parseLong(System.getenv("NAMENODE_PID"))).orElseThrow();
        return namenode.info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
    }

    static String io(Path top, int mebibytes) throws Exception {
        Path file = new Path(top, "f");
        double written = mebibytes * perSecond(1, 1, number -> write(file, mebibytes));
        double read = mebibytes * perSecond(1, 1, number -> {
            byte[] buffer = new byte[1 << 20];
            try (FSDataInputStream in = fs.open(file)) {
                for (int left = mebibytes; left > 0; left--) {
                    in.readFully(buffer);
                }
            }
        });
        double random;
        try (FSDataInputStream in = fs.open(file)) {
            random = perSecond(32, 32000, number -> {
                long page = ThreadLocalRandom.current().nextLong(mebibytes * 256L);
                in.readFully(page * 4096, new byte[4096]);
            });
        }
        return "{\"write_mib_per_s\": " + written + ", \"read_mib_per_s\": " + read
                + ", \"random_reads_per_s\": " + random + "}";
    }

    static void write(Path file, int mebibytes) throws Exception {
        byte[] buffer = new byte[1 << 20];
        new java.util.Random(1).nextBytes(buffer);
        try (FSDataOutputStream out = fs.create(file, true)) {
            for (int left = mebibytes; left > 0; left--) {
                out.write(buffer);
            }
        }
    }

    static double perSecond(int callers, int count, Operation operation) throws Exception {
        AtomicInteger next = new AtomicInteger();
        Thread[] threads = new Thread[callers];
        long start = System.nanoTime();
        for (int caller = 0; caller < callers; caller++) {
            threads[caller] = new Thread(() -> {
                try {
                    for (int number; (number = next.getAndIncrement()) < count; ) {
                        operation.run(number);
                    }
                } catch (Exception failure) {
                    failure.printStackTrace();
                    System.exit(1);
                }
            });
            threads[caller].start();
        }
        for (Thread thread : threads) {
            thread.join();
        }
        return count * 1e9 / (System.nanoTime() - start);
    }
}
