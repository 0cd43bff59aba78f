// Keeps 80 MiB on the JVM's heap.
public class Keeper {
    static byte[][] kept;

    public static void main(String[] arguments) throws java.io.IOException {
        kept = new byte[80 * 256][4096];
        System.out.println("ready");
        System.in.read();
    }
}
