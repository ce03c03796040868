/** Two threads take turns at a ReentrantLock. */
import java.util.concurrent.locks.ReentrantLock;

public class Parked {
    public static void main(String[] arguments) throws Exception {
        var lock = new ReentrantLock();
        var waiter = new Thread(lock::lock, "cashier");
        lock.lock();
        waiter.start();
        while (waiter.getState() != Thread.State.WAITING) Thread.sleep(10);
        Thread.sleep(500);
        lock.unlock();
        waiter.join();
    }
}
