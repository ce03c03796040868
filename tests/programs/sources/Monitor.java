/** Four threads take turns in one monitor, beside a pool that has nothing to do. */
import java.util.concurrent.Executors;

public class Monitor {
    static final Object LEDGER = new Object();

    static void post() {
        for (int i = 0; i < 10; i++) {
            synchronized (LEDGER) {
                long end = System.nanoTime() + 15_000_000;
                while (System.nanoTime() < end) {}
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(2);
        pool.submit(() -> 1).get();
        Thread[] threads = new Thread[4];
        for (int i = 0; i < threads.length; i++) (threads[i] = new Thread(Monitor::post)).start();
        for (Thread thread : threads) thread.join();
        pool.shutdown();
    }
}
