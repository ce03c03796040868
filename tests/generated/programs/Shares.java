import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Spends known times in two methods, and prints what a profiler must not change. */
public class Shares {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static long sink;

    static void spin(long rounds) {
        for (long i = 0; i < rounds; i++) sink = (sink * 31 + i) % 1000003;
    }

    static void heavy(long end) {
        while (CLOCK.getCurrentThreadCpuTime() < end) spin(300_000);
    }

    static void light(long end) {
        while (CLOCK.getCurrentThreadCpuTime() < end) spin(300_000);
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            System.out.println("ready");
            System.in.read();
        }
        heavy(CLOCK.getCurrentThreadCpuTime() + 600_000_000);
        light(CLOCK.getCurrentThreadCpuTime() + 200_000_000);
        Thread.sleep(30);
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
        System.out.println("options " + System.getenv("JAVA_TOOL_OPTIONS"));
        if (arguments.length > 0) System.in.read();
        System.exit(3);
    }
}
