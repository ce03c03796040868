/** Survives the faults that a JVM handles, and then makes one that it cannot. */
public class Faults {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] words) throws Exception {
        try {
            descend(0);
        } catch (StackOverflowError error) {
            System.err.println("overflow");
        }
        try {
            words = null;
            System.err.println(words.length);
        } catch (NullPointerException error) {
            System.err.println("null");
        }
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        ((sun.misc.Unsafe) field.get(null)).putAddress(8, 1);
    }
}
