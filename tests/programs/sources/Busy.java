import java.util.ArrayList;
import java.util.List;

/** Compiled code, collections, monitors, and the faults that a JVM takes on purpose. */
public class Busy {
    static long total;

    static void work() {
        List<String> kept = new ArrayList<>();
        for (int i = 0; i < 400_000; i++) {
            String text = i % 50_000 == 49_999 ? null : "item" + i;
            int length;
            try {
                length = text.length();
            } catch (NullPointerException expected) {
                length = -1;
            }
            kept.add(text);
            synchronized (Busy.class) {
                total += length;
            }
        }
    }

    static int overflow(int depth) {
        return overflow(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        Thread[] threads = new Thread[4];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(Busy::work);
            threads[i].start();
        }
        try {
            overflow(0);
        } catch (StackOverflowError expected) {
            System.out.println("overflowed");
        }
        for (Thread thread : threads) {
            thread.join();
        }
        System.gc();
        System.out.println(total + " " + new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
